/* A library for sampled.c. INNER names its inner function. */
void INNER(void (*burn)(long));
void run_plugin(void (*burn)(long));

__attribute__((noinline)) void INNER(void (*burn)(long))
{
    burn(80);
    __asm__ volatile("");
}

void run_plugin(void (*burn)(long))
{
    INNER(burn);
    __asm__ volatile("");
}
