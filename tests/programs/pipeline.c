/* A plain program with known calls and times, for the options and the views. */
#include "program.h"

static volatile unsigned checksum;

INLINED void mix(unsigned value)
{
    checksum = checksum * 33 + value;
}

TRACED unsigned tiny(unsigned value)
{
    BARRIER();
    return value + 1;
}

BUSY_FUNCTION(parse_field)

TRACED void parse_row(void)
{
    REPEAT (3)
        parse_field();
    mix(1);
}

TRACED void store_row(void)
{
    mix(tiny(checksum));
}

TRACED void import(long rows)
{
    REPEAT (rows) {
        parse_row();
        store_row();
    }
}

TRACED void rows(void)
{
    import(20);
    printf("%u\n", checksum);
}

TRACED void wait_for(long milliseconds)
{
    sleep_ms(milliseconds);
}

TRACED void waits(void)
{
    REPEAT (9)
        wait_for(2);
    wait_for(50);
    sleep_ms(20);
}

TRACED void branch(int depth, unsigned path);

#define TURN(name)                                                                                 \
    TRACED void name(int depth, unsigned path)                                                     \
    {                                                                                              \
        branch(depth, path);                                                                       \
        BARRIER();                                                                                 \
    }
TURN(north)
TURN(east)
TURN(south)
TURN(west)

TRACED void branch(int depth, unsigned path)
{
    static void (*const turns[])(int, unsigned) = {north, east, south, west};
    if (depth)
        turns[path % 4](depth - 1, path / 4);
    BARRIER();
}

/* Takes each of the 4^8 paths of eight turns once, in an order that compresses badly. */
TRACED void maze(void)
{
    REPEAT (65536) {
        unsigned path = repeat * 40503 % 65536;
        branch(8, (path ^ path >> 7) * 25173 % 65536);
    }
    puts("out of the maze");
}

MAIN(SCENARIO(rows), SCENARIO(waits), SCENARIO(maze))
