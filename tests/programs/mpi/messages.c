/* Three ranks pass messages round a ring, in every way. Each prints what it has sent and received,
 * in world ranks: `sent FROM TO TAG BYTES` and `got FROM TO TAG BYTES`. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MANY = 40,
    ROOM = 64
};

static int rank, next, previous;
static int out[ROOM], in[MANY][ROOM];
static MPI_Comm world;

static void passed(int tag, int count)
{
    printf("sent %d %d %d %d\ngot %d %d %d %d\n", rank, next, tag, 4 * count, previous, rank, tag,
           4 * count);
}

static void modes(void)
{
    static char buffer[4096];
    MPI_Buffer_attach(buffer, sizeof buffer);
    MPI_Request requests[2 * 8];
    for (int tag = 0; tag < 8; tag++)
        MPI_Irecv(in[tag], ROOM, MPI_INT, previous, tag, world, &requests[tag]);
    MPI_Barrier(world);
    MPI_Send(out, 0, MPI_INT, next, 0, world);
    MPI_Bsend(out, 1, MPI_INT, next, 1, world);
    MPI_Rsend(out, 2, MPI_INT, next, 2, world);
    MPI_Ssend(out, 3, MPI_INT, next, 3, world);
    MPI_Isend(out, 4, MPI_INT, next, 4, world, &requests[8]);
    MPI_Ibsend(out, 5, MPI_INT, next, 5, world, &requests[9]);
    MPI_Irsend(out, 6, MPI_INT, next, 6, world, &requests[10]);
    MPI_Issend(out, 7, MPI_INT, next, 7, world, &requests[11]);
    MPI_Waitall(12, requests, MPI_STATUSES_IGNORE);
    for (int tag = 0; tag < 8; tag++)
        passed(tag, tag);
}

/* Returns how many it has ended. */
static int end_some(int way, MPI_Request *requests)
{
    int ended = 0, index = 0, indices[2 * MANY];
    MPI_Status statuses[2 * MANY];
    switch (way) {
    case 0:
        MPI_Waitany(2 * MANY, requests, &index, MPI_STATUS_IGNORE);
        return 1;
    case 1:
        MPI_Testany(2 * MANY, requests, &index, &ended, statuses);
        return ended;
    case 2:
        MPI_Waitsome(2 * MANY, requests, &ended, indices, MPI_STATUSES_IGNORE);
        return ended;
    case 3:
        MPI_Testsome(2 * MANY, requests, &ended, indices, statuses);
        return ended;
    default:
        MPI_Testall(2 * MANY, requests, &ended, MPI_STATUSES_IGNORE);
        return ended ? 2 * MANY : 0;
    }
}

static void wildcards(void)
{
    for (int way = 0; way < 5; way++) {
        MPI_Request requests[2 * MANY];
        for (int i = 0; i < MANY; i++) {
            MPI_Irecv(in[i], ROOM, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, world, &requests[i]);
            MPI_Isend(out, i, MPI_INT, next, 10 + way, world, &requests[MANY + i]);
            passed(10 + way, i);
        }
        for (int left = 2 * MANY; left;)
            left -= end_some(way, requests);
    }
}

static void persistent(void)
{
    MPI_Request requests[2];
    MPI_Recv_init(in[0], ROOM, MPI_INT, MPI_ANY_SOURCE, 20, world, &requests[0]);
    MPI_Send_init(out, 5, MPI_INT, next, 20, world, &requests[1]);
    MPI_Startall(2, requests);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE); /* They are inactive. */
    MPI_Start(&requests[1]);
    MPI_Start(&requests[0]);
    for (int ended = 0; !ended;)
        MPI_Test(&requests[0], &ended, MPI_STATUS_IGNORE);
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    passed(20, 5);
    passed(20, 5);
}

static void probes(void)
{
    MPI_Request requests[4];
    MPI_Message first, second;
    for (int i = 0; i < 3; i++) {
        MPI_Isend(out, i + 1, MPI_INT, next, 30, world, &requests[i]);
        passed(30, i + 1);
    }
    MPI_Probe(previous, 30, world, MPI_STATUS_IGNORE);
    MPI_Mprobe(MPI_ANY_SOURCE, 30, world, &first, MPI_STATUS_IGNORE);
    for (int found = 0; !found;)
        MPI_Improbe(previous, 30, world, &found, &second, MPI_STATUS_IGNORE);
    MPI_Recv(in[0], ROOM, MPI_INT, previous, 30, world, MPI_STATUS_IGNORE);
    MPI_Mrecv(in[1], ROOM, MPI_INT, &second, MPI_STATUS_IGNORE);
    MPI_Imrecv(in[2], ROOM, MPI_INT, &first, &requests[3]);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
}

static void exchanges(void)
{
    MPI_Datatype pairs;
    MPI_Type_vector(2, 1, 3, MPI_INT, &pairs);
    MPI_Type_commit(&pairs);
    MPI_Sendrecv(out, 3, pairs, next, 40, in, ROOM, MPI_INT, previous, 40, world,
                 MPI_STATUS_IGNORE);
    MPI_Sendrecv_replace(out, 2, MPI_INT, next, 41, MPI_ANY_SOURCE, 41, world, MPI_STATUS_IGNORE);
    MPI_Type_free(&pairs);
    passed(40, 6);
    passed(41, 2);
#if MPI_VERSION >= 4
    MPI_Request request;
    MPI_Sendrecv_c(out, 3, MPI_INT, next, 42, in, ROOM, MPI_INT, previous, 42, world,
                   MPI_STATUS_IGNORE);
    MPI_Isendrecv(out, 4, MPI_INT, next, 43, in, 4, MPI_INT, previous, 43, world, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    passed(42, 3);
    passed(43, 4);
#endif
}

static void nothing_passes(void)
{
    MPI_Request requests[3];
    MPI_Send(out, 1, MPI_INT, MPI_PROC_NULL, 50, world);
    MPI_Recv(in, 1, MPI_INT, MPI_PROC_NULL, 50, world, MPI_STATUS_IGNORE);
    MPI_Isend(out, 1, MPI_INT, MPI_PROC_NULL, 50, world, &requests[0]);
    MPI_Irecv(in, 1, MPI_INT, MPI_PROC_NULL, 50, world, &requests[1]);
    MPI_Irecv(in, 1, MPI_INT, previous, 51, world, &requests[2]);
    MPI_Cancel(&requests[2]);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
    if (!MPI_Send(out, 1, MPI_DATATYPE_NULL, next, 52, world) ||
        !MPI_Isend(out, 1, MPI_INT, next, -5, world, requests) ||
        !MPI_Send(out, 1, MPI_INT, 99, 52, world) ||
        !MPI_Recv(in, -1, MPI_INT, previous, 52, world, MPI_STATUS_IGNORE))
        abort();
}

/* The wildcard's source can be translated only by a communicator that has been freed. */
static void reversed(void)
{
    MPI_Comm backwards, twin;
    MPI_Request requests[4];
    MPI_Comm_split(world, 0, -rank, &backwards);
    MPI_Comm_idup(backwards, &twin, requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    MPI_Isend(out, 1, MPI_INT, 2 - next, 60, backwards, &requests[0]);
    MPI_Isend(out, 2, MPI_INT, 2 - next, 60, twin, &requests[1]);
    MPI_Irecv(in[0], ROOM, MPI_INT, MPI_ANY_SOURCE, 60, twin, &requests[2]);
    MPI_Irecv(in[1], ROOM, MPI_INT, MPI_ANY_SOURCE, 60, backwards, &requests[3]);
    MPI_Comm_free(&backwards);
    MPI_Comm_free(&twin);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    passed(60, 1);
    passed(60, 2);
}

/* Rank 1 is one group, and ranks 0 and 2 the other. */
static void between_groups(void)
{
    MPI_Comm half, bridge, merged;
    MPI_Comm_split(world, rank == 1, 0, &half);
    MPI_Intercomm_create(half, 0, world, rank != 1, 70, &bridge);
    MPI_Intercomm_merge(bridge, rank != 1, &merged);
    if (rank == 1) {
        MPI_Send(out, 1, MPI_INT, 1, 71, bridge);
        MPI_Recv(in, 2, MPI_INT, MPI_ANY_SOURCE, 72, merged, MPI_STATUS_IGNORE);
        puts("sent 1 2 71 4\ngot 0 1 72 8");
    } else if (rank == 2) {
        MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, 71, bridge, MPI_STATUS_IGNORE);
        puts("got 1 2 71 4");
    } else {
        MPI_Send(out, 2, MPI_INT, 0, 72, merged);
        puts("sent 0 1 72 8");
    }
    MPI_Sendrecv(out, 1, MPI_INT, 0, 73, in, 1, MPI_INT, 0, 73, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    printf("sent %d %d 73 4\ngot %d %d 73 4\n", rank, rank, rank, rank);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    world = MPI_COMM_WORLD;
    MPI_Comm_rank(world, &rank);
    next = (rank + 1) % 3;
    previous = (rank + 2) % 3;
    char name[32];
    snprintf(name, sizeof name, "ledger.%d", rank);
    if (!freopen(name, "w", stdout))
        return 1;
    modes();
    wildcards();
    persistent();
    probes();
    exchanges();
    reversed();
    between_groups();
    nothing_passes();
    return MPI_Finalize();
}
