nsp_adapter(extrae events.c ../adapter.c ../texts.c)
