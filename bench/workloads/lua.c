/* lua [ROUNDS [JUMPS]]: runs script.lua, with JUMPS protected calls and yields in each round. */
#include <lua5.4/lauxlib.h>
#include <lua5.4/lualib.h>

#include "pinned.h"
#include "workload.h"

static long jumps;

CALLED void run_workload(long rounds)
{
    lua_State *lua = luaL_newstate();
    if (!lua)
        die("out of memory");
    luaL_openlibs(lua);
    lua_pushinteger(lua, rounds);
    lua_setglobal(lua, "ROUNDS");
    lua_pushinteger(lua, jumps);
    lua_setglobal(lua, "JUMPS");
    if (luaL_dofile(lua, SCRIPT))
        die(lua_tostring(lua, -1));
    lua_close(lua);
}

int main(int argc, char **argv)
{
    jumps = count_argument(argc, argv, 2, 500);
    run_pinned(run_workload, count_argument(argc, argv, 1, 20));
    return 0;
}
