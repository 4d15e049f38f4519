/* The table of MPI's calls, up to version 4.0. A file defines the kinds of row that it makes
 * wrappers for, and includes this. A call that an MPI lacks is just never wrapped.
 *
 *     SPAN, C_SPAN     only a span; the second has no name in Fortran          spans.c
 *     SENDS and kin    the modes of sending                                    messages.c
 *     COLLECTIVE       in all three forms, and a process's part in it          collectives.c
 *     CREATES, FREES   communicators                                           and communicators.c
 *     OWN              one of a kind, whose wrapper is written out
 *
 * A row that records data stands for DESCRIBED(Name, name) unless its kind is defined. */
#ifndef DESCRIBED
#define DESCRIBED(Name, name)
#endif
#ifndef OWN
#define OWN(Name, name) DESCRIBED(Name, name)
#endif
#ifndef SENDS
#define SENDS(Name, name) DESCRIBED(Name, name)
#endif
#ifndef STARTS_SEND
#define STARTS_SEND(Name, name) DESCRIBED(Name, name)
#endif
#ifndef PREPARES_SEND
#define PREPARES_SEND(Name, name) DESCRIBED(Name, name)
#endif
#ifndef FREES
#define FREES(Name, name) DESCRIBED(Name, name)
#endif
#ifndef CREATES
#define CREATES(Name, name, ...) DESCRIBED(Name, name)
#endif
#ifndef COLLECTIVE
#define COLLECTIVE(Name, name, Iname, iname, ...)                                                  \
    DESCRIBED(Name, name) DESCRIBED(Iname, iname) DESCRIBED(Name##_init, name##_init)
#endif
#ifndef SPAN
#define SPAN(class, Name, name)
#define C_SPAN(class, Name)
#endif

/* clang-format off */
OWN(Init, init)
OWN(Init_thread, init_thread)
OWN(Finalize, finalize)
OWN(Abort, abort)

SENDS(Send, send)
SENDS(Bsend, bsend)
SENDS(Rsend, rsend)
SENDS(Ssend, ssend)
STARTS_SEND(Isend, isend)
STARTS_SEND(Ibsend, ibsend)
STARTS_SEND(Irsend, irsend)
STARTS_SEND(Issend, issend)
PREPARES_SEND(Send_init, send_init)
PREPARES_SEND(Bsend_init, bsend_init)
PREPARES_SEND(Rsend_init, rsend_init)
PREPARES_SEND(Ssend_init, ssend_init)
OWN(Recv, recv)
OWN(Irecv, irecv)
OWN(Recv_init, recv_init)
OWN(Mprobe, mprobe)
OWN(Improbe, improbe)
OWN(Mrecv, mrecv)
OWN(Imrecv, imrecv)
OWN(Sendrecv, sendrecv)
OWN(Sendrecv_replace, sendrecv_replace)
OWN(Isendrecv, isendrecv)
OWN(Isendrecv_replace, isendrecv_replace)
OWN(Start, start)
OWN(Startall, startall)
OWN(Cancel, cancel)
OWN(Request_free, request_free)
OWN(Wait, wait)
OWN(Waitall, waitall)
OWN(Waitany, waitany)
OWN(Waitsome, waitsome)
OWN(Test, test)
OWN(Testall, testall)
OWN(Testany, testany)
OWN(Testsome, testsome)

OWN(Barrier, barrier)
OWN(Ibarrier, ibarrier)
OWN(Barrier_init, barrier_init)
COLLECTIVE(Bcast, bcast, Ibcast, ibcast,
    (void *buffer, COUNT count, MPI_Datatype type, int root),
    (buffer, count, type, root),
    broadcasts(on, ROOTED_BYTES, root))
COLLECTIVE(Reduce, reduce, Ireduce, ireduce,
    (const void *out, void *in, COUNT count, MPI_Datatype type, MPI_Op op, int root),
    (out, in, count, type, op, root),
    reduces(on, ROOTED_BYTES, root))
COLLECTIVE(Allreduce, allreduce, Iallreduce, iallreduce,
    (const void *out, void *in, COUNT count, MPI_Datatype type, MPI_Op op),
    (out, in, count, type, op),
    combines(bytes_of(count, type)))
COLLECTIVE(Scan, scan, Iscan, iscan,
    (const void *out, void *in, COUNT count, MPI_Datatype type, MPI_Op op),
    (out, in, count, type, op),
    combines(bytes_of(count, type)))
COLLECTIVE(Exscan, exscan, Iexscan, iexscan,
    (const void *out, void *in, COUNT count, MPI_Datatype type, MPI_Op op),
    (out, in, count, type, op),
    combines(bytes_of(count, type)))
COLLECTIVE(Reduce_scatter_block, reduce_scatter_block, Ireduce_scatter_block, ireduce_scatter_block,
    (const void *out, void *in, COUNT in_count, MPI_Datatype in_type, MPI_Op op),
    (out, in, in_count, in_type, op),
    shares_out(on, EVEN(in)))
COLLECTIVE(Reduce_scatter, reduce_scatter, Ireduce_scatter, ireduce_scatter,
    (const void *out, void *in, const COUNT *in_counts, MPI_Datatype in_type, MPI_Op op),
    (out, in, in_counts, in_type, op),
    shares_out(on, VARIED(in)))
COLLECTIVE(Gather, gather, Igather, igather,
    (const void *out, COUNT out_count, MPI_Datatype out_type, void *in, COUNT in_count, MPI_Datatype
     in_type, int root),
    (out, out_count, out_type, in, in_count, in_type, root),
    gathers(on, EVEN(out), EVEN(in), root))
COLLECTIVE(Gatherv, gatherv, Igatherv, igatherv,
    (const void *out, COUNT out_count, MPI_Datatype out_type, void *in, const COUNT *in_counts,
     const OFFSET *in_offsets, MPI_Datatype in_type, int root),
    (out, out_count, out_type, in, in_counts, in_offsets, in_type, root),
    gathers(on, EVEN(out), VARIED(in), root))
COLLECTIVE(Scatter, scatter, Iscatter, iscatter,
    (const void *out, COUNT out_count, MPI_Datatype out_type, void *in, COUNT in_count, MPI_Datatype
     in_type, int root),
    (out, out_count, out_type, in, in_count, in_type, root),
    scatters(on, EVEN(out), EVEN(in), root))
COLLECTIVE(Scatterv, scatterv, Iscatterv, iscatterv,
    (const void *out, const COUNT *out_counts, const OFFSET *out_offsets, MPI_Datatype out_type,
     void *in, COUNT in_count, MPI_Datatype in_type, int root),
    (out, out_counts, out_offsets, out_type, in, in_count, in_type, root),
    scatters(on, VARIED(out), EVEN(in), root))
COLLECTIVE(Allgather, allgather, Iallgather, iallgather,
    (const void *out, COUNT out_count, MPI_Datatype out_type, void *in, COUNT in_count, MPI_Datatype
     in_type),
    (out, out_count, out_type, in, in_count, in_type),
    gathers_all(on, EVEN(out), EVEN(in)))
COLLECTIVE(Allgatherv, allgatherv, Iallgatherv, iallgatherv,
    (const void *out, COUNT out_count, MPI_Datatype out_type, void *in, const COUNT *in_counts,
     const OFFSET *in_offsets, MPI_Datatype in_type),
    (out, out_count, out_type, in, in_counts, in_offsets, in_type),
    gathers_all(on, EVEN(out), VARIED(in)))
COLLECTIVE(Alltoall, alltoall, Ialltoall, ialltoall,
    (const void *out, COUNT out_count, MPI_Datatype out_type, void *in, COUNT in_count, MPI_Datatype
     in_type),
    (out, out_count, out_type, in, in_count, in_type),
    exchanges(on, EVEN(out), EVEN(in)))
COLLECTIVE(Alltoallv, alltoallv, Ialltoallv, ialltoallv,
    (const void *out, const COUNT *out_counts, const OFFSET *out_offsets, MPI_Datatype out_type,
     void *in, const COUNT *in_counts, const OFFSET *in_offsets, MPI_Datatype in_type),
    (out, out_counts, out_offsets, out_type, in, in_counts, in_offsets, in_type),
    exchanges(on, VARIED(out), VARIED(in)))
COLLECTIVE(Alltoallw, alltoallw, Ialltoallw, ialltoallw,
    (const void *out, const COUNT *out_counts, const OFFSET *out_offsets, const MPI_Datatype
     *out_types, void *in, const COUNT *in_counts, const OFFSET *in_offsets, const MPI_Datatype
     *in_types),
    (out, out_counts, out_offsets, out_types, in, in_counts, in_offsets, in_types),
    exchanges(on, MIXED(out), MIXED(in)))
COLLECTIVE(Neighbor_allgather, neighbor_allgather, Ineighbor_allgather, ineighbor_allgather,
    (const void *out, COUNT out_count, MPI_Datatype out_type, void *in, COUNT in_count, MPI_Datatype
     in_type),
    (out, out_count, out_type, in, in_count, in_type),
    meets_neighbours(on, comm, EVEN(out), EVEN(in), true))
COLLECTIVE(Neighbor_allgatherv, neighbor_allgatherv, Ineighbor_allgatherv, ineighbor_allgatherv,
    (const void *out, COUNT out_count, MPI_Datatype out_type, void *in, const COUNT *in_counts,
     const OFFSET *in_offsets, MPI_Datatype in_type),
    (out, out_count, out_type, in, in_counts, in_offsets, in_type),
    meets_neighbours(on, comm, EVEN(out), VARIED(in), true))
COLLECTIVE(Neighbor_alltoall, neighbor_alltoall, Ineighbor_alltoall, ineighbor_alltoall,
    (const void *out, COUNT out_count, MPI_Datatype out_type, void *in, COUNT in_count, MPI_Datatype
     in_type),
    (out, out_count, out_type, in, in_count, in_type),
    meets_neighbours(on, comm, EVEN(out), EVEN(in), false))
COLLECTIVE(Neighbor_alltoallv, neighbor_alltoallv, Ineighbor_alltoallv, ineighbor_alltoallv,
    (const void *out, const COUNT *out_counts, const OFFSET *out_offsets, MPI_Datatype out_type,
     void *in, const COUNT *in_counts, const OFFSET *in_offsets, MPI_Datatype in_type),
    (out, out_counts, out_offsets, out_type, in, in_counts, in_offsets, in_type),
    meets_neighbours(on, comm, VARIED(out), VARIED(in), false))
COLLECTIVE(Neighbor_alltoallw, neighbor_alltoallw, Ineighbor_alltoallw, ineighbor_alltoallw,
    (const void *out, const COUNT *out_counts, const MPI_Aint *out_offsets, const MPI_Datatype
     *out_types, void *in, const COUNT *in_counts, const MPI_Aint *in_offsets, const MPI_Datatype
     *in_types),
    (out, out_counts, out_offsets, out_types, in, in_counts, in_offsets, in_types),
    meets_neighbours(on, comm, MIXED(out), MIXED(in), false))

CREATES(Comm_dup, comm_dup,
    (MPI_Comm *made),
    (made), communicator_copy(on, HANDLE(*made)))
CREATES(Comm_dup_with_info, comm_dup_with_info,
    (MPI_Info info, MPI_Comm *made),
    (info, made), communicator_copy(on, HANDLE(*made)))
CREATES(Comm_create, comm_create,
    (MPI_Group group, MPI_Comm *made),
    (group, made), communicator_derive(on, *made))
CREATES(Comm_split, comm_split,
    (int colour, int key, MPI_Comm *made),
    (colour, key, made), communicator_derive(on, *made))
CREATES(Comm_split_type, comm_split_type,
    (int type, int key, MPI_Info info, MPI_Comm *made),
    (type, key, info, made), communicator_derive(on, *made))
CREATES(Cart_create, cart_create,
    (int count, const int *sizes, const int *periods, int reorder, MPI_Comm *made),
    (count, sizes, periods, reorder, made), communicator_derive(on, *made))
CREATES(Cart_sub, cart_sub,
    (const int *kept, MPI_Comm *made),
    (kept, made), communicator_derive(on, *made))
CREATES(Graph_create, graph_create,
    (int count, const int *ends, const int *edges, int reorder, MPI_Comm *made),
    (count, ends, edges, reorder, made), communicator_derive(on, *made))
CREATES(Dist_graph_create, dist_graph_create,
    (int count, const int *sources, const int *degrees, const int *targets, const int *weights,
     MPI_Info info, int reorder, MPI_Comm *made),
    (count, sources, degrees, targets, weights, info, reorder, made), communicator_derive(on,
     *made))
CREATES(Dist_graph_create_adjacent, dist_graph_create_adjacent,
    (int in_count, const int *sources, const int *in_weights, int out_count, const int *targets,
     const int *out_weights, MPI_Info info, int reorder, MPI_Comm *made),
    (in_count, sources, in_weights, out_count, targets, out_weights, info, reorder, made),
     communicator_derive(on, *made))
CREATES(Intercomm_create, intercomm_create,
    (int leader, MPI_Comm bridge, int other_leader, int tag, MPI_Comm *made),
    (leader, bridge, other_leader, tag, made), communicator_form(on, tag, *made))
CREATES(Intercomm_merge, intercomm_merge,
    (int is_high, MPI_Comm *made),
    (is_high, made), communicator_derive(on, *made))
OWN(Comm_idup, comm_idup)
OWN(Comm_idup_with_info, comm_idup_with_info)
OWN(Comm_create_group, comm_create_group)
FREES(Comm_free, comm_free)
FREES(Comm_disconnect, comm_disconnect)

OWN(Win_create, win_create)
OWN(Win_allocate, win_allocate)
OWN(Win_allocate_shared, win_allocate_shared)
OWN(Win_create_dynamic, win_create_dynamic)
OWN(Win_fence, win_fence)
OWN(Win_free, win_free)
OWN(File_open, file_open)
OWN(File_close, file_close)
OWN(File_read_all, file_read_all)
OWN(File_read_at_all, file_read_at_all)
OWN(File_write_all, file_write_all)
OWN(File_write_at_all, file_write_at_all)

SPAN(WAITS, Buffer_detach, buffer_detach)
SPAN(WAITS, Iprobe, iprobe)
SPAN(WAITS, Parrived, parrived)
SPAN(WAITS, Probe, probe)
SPAN(WAITS, Request_get_status, request_get_status)
SPAN(WAITS, Win_complete, win_complete)
SPAN(WAITS, Win_flush, win_flush)
SPAN(WAITS, Win_flush_all, win_flush_all)
SPAN(WAITS, Win_flush_local, win_flush_local)
SPAN(WAITS, Win_flush_local_all, win_flush_local_all)
SPAN(WAITS, Win_lock, win_lock)
SPAN(WAITS, Win_lock_all, win_lock_all)
SPAN(WAITS, Win_start, win_start)
SPAN(WAITS, Win_test, win_test)
SPAN(WAITS, Win_unlock, win_unlock)
SPAN(WAITS, Win_unlock_all, win_unlock_all)
SPAN(WAITS, Win_wait, win_wait)

SPAN(TRANSFERS, Accumulate, accumulate)
SPAN(TRANSFERS, Compare_and_swap, compare_and_swap)
SPAN(TRANSFERS, Fetch_and_op, fetch_and_op)
SPAN(TRANSFERS, File_iread, file_iread)
SPAN(TRANSFERS, File_iread_all, file_iread_all)
SPAN(TRANSFERS, File_iread_at, file_iread_at)
SPAN(TRANSFERS, File_iread_at_all, file_iread_at_all)
SPAN(TRANSFERS, File_iread_shared, file_iread_shared)
SPAN(TRANSFERS, File_iwrite, file_iwrite)
SPAN(TRANSFERS, File_iwrite_all, file_iwrite_all)
SPAN(TRANSFERS, File_iwrite_at, file_iwrite_at)
SPAN(TRANSFERS, File_iwrite_at_all, file_iwrite_at_all)
SPAN(TRANSFERS, File_iwrite_shared, file_iwrite_shared)
SPAN(TRANSFERS, File_read, file_read)
SPAN(TRANSFERS, File_read_all_begin, file_read_all_begin)
SPAN(TRANSFERS, File_read_all_end, file_read_all_end)
SPAN(TRANSFERS, File_read_at, file_read_at)
SPAN(TRANSFERS, File_read_at_all_begin, file_read_at_all_begin)
SPAN(TRANSFERS, File_read_at_all_end, file_read_at_all_end)
SPAN(TRANSFERS, File_read_ordered, file_read_ordered)
SPAN(TRANSFERS, File_read_ordered_begin, file_read_ordered_begin)
SPAN(TRANSFERS, File_read_ordered_end, file_read_ordered_end)
SPAN(TRANSFERS, File_read_shared, file_read_shared)
SPAN(TRANSFERS, File_sync, file_sync)
SPAN(TRANSFERS, File_write, file_write)
SPAN(TRANSFERS, File_write_all_begin, file_write_all_begin)
SPAN(TRANSFERS, File_write_all_end, file_write_all_end)
SPAN(TRANSFERS, File_write_at, file_write_at)
SPAN(TRANSFERS, File_write_at_all_begin, file_write_at_all_begin)
SPAN(TRANSFERS, File_write_at_all_end, file_write_at_all_end)
SPAN(TRANSFERS, File_write_ordered, file_write_ordered)
SPAN(TRANSFERS, File_write_ordered_begin, file_write_ordered_begin)
SPAN(TRANSFERS, File_write_ordered_end, file_write_ordered_end)
SPAN(TRANSFERS, File_write_shared, file_write_shared)
SPAN(TRANSFERS, Get, get)
SPAN(TRANSFERS, Get_accumulate, get_accumulate)
SPAN(TRANSFERS, Pready, pready)
SPAN(TRANSFERS, Pready_list, pready_list)
SPAN(TRANSFERS, Pready_range, pready_range)
SPAN(TRANSFERS, Put, put)
SPAN(TRANSFERS, Raccumulate, raccumulate)
SPAN(TRANSFERS, Rget, rget)
SPAN(TRANSFERS, Rget_accumulate, rget_accumulate)
SPAN(TRANSFERS, Rput, rput)

SPAN(MANAGES, Add_error_class, add_error_class)
SPAN(MANAGES, Add_error_code, add_error_code)
SPAN(MANAGES, Add_error_string, add_error_string)
SPAN(MANAGES, Address, address)
SPAN(MANAGES, Aint_add, aint_add)
SPAN(MANAGES, Aint_diff, aint_diff)
SPAN(MANAGES, Alloc_mem, alloc_mem)
SPAN(MANAGES, Attr_delete, attr_delete)
SPAN(MANAGES, Attr_get, attr_get)
SPAN(MANAGES, Attr_put, attr_put)
SPAN(MANAGES, Buffer_attach, buffer_attach)
SPAN(MANAGES, Cart_coords, cart_coords)
SPAN(MANAGES, Cart_get, cart_get)
SPAN(MANAGES, Cart_map, cart_map)
SPAN(MANAGES, Cart_rank, cart_rank)
SPAN(MANAGES, Cart_shift, cart_shift)
SPAN(MANAGES, Cartdim_get, cartdim_get)
SPAN(MANAGES, Close_port, close_port)
SPAN(MANAGES, Comm_accept, comm_accept)
SPAN(MANAGES, Comm_call_errhandler, comm_call_errhandler)
SPAN(MANAGES, Comm_compare, comm_compare)
SPAN(MANAGES, Comm_connect, comm_connect)
SPAN(MANAGES, Comm_create_errhandler, comm_create_errhandler)
SPAN(MANAGES, Comm_create_from_group, comm_create_from_group)
SPAN(MANAGES, Comm_create_keyval, comm_create_keyval)
SPAN(MANAGES, Comm_delete_attr, comm_delete_attr)
SPAN(MANAGES, Comm_free_keyval, comm_free_keyval)
SPAN(MANAGES, Comm_get_attr, comm_get_attr)
SPAN(MANAGES, Comm_get_errhandler, comm_get_errhandler)
SPAN(MANAGES, Comm_get_info, comm_get_info)
SPAN(MANAGES, Comm_get_name, comm_get_name)
SPAN(MANAGES, Comm_get_parent, comm_get_parent)
SPAN(MANAGES, Comm_group, comm_group)
SPAN(MANAGES, Comm_join, comm_join)
SPAN(MANAGES, Comm_rank, comm_rank)
SPAN(MANAGES, Comm_remote_group, comm_remote_group)
SPAN(MANAGES, Comm_remote_size, comm_remote_size)
SPAN(MANAGES, Comm_set_attr, comm_set_attr)
SPAN(MANAGES, Comm_set_errhandler, comm_set_errhandler)
SPAN(MANAGES, Comm_set_info, comm_set_info)
SPAN(MANAGES, Comm_set_name, comm_set_name)
SPAN(MANAGES, Comm_size, comm_size)
SPAN(MANAGES, Comm_spawn, comm_spawn)
SPAN(MANAGES, Comm_spawn_multiple, comm_spawn_multiple)
SPAN(MANAGES, Comm_test_inter, comm_test_inter)
SPAN(MANAGES, Dims_create, dims_create)
SPAN(MANAGES, Dist_graph_neighbors, dist_graph_neighbors)
SPAN(MANAGES, Dist_graph_neighbors_count, dist_graph_neighbors_count)
SPAN(MANAGES, Errhandler_create, errhandler_create)
SPAN(MANAGES, Errhandler_free, errhandler_free)
SPAN(MANAGES, Errhandler_get, errhandler_get)
SPAN(MANAGES, Errhandler_set, errhandler_set)
SPAN(MANAGES, Error_class, error_class)
SPAN(MANAGES, Error_string, error_string)
SPAN(MANAGES, File_call_errhandler, file_call_errhandler)
SPAN(MANAGES, File_create_errhandler, file_create_errhandler)
SPAN(MANAGES, File_delete, file_delete)
SPAN(MANAGES, File_get_amode, file_get_amode)
SPAN(MANAGES, File_get_atomicity, file_get_atomicity)
SPAN(MANAGES, File_get_byte_offset, file_get_byte_offset)
SPAN(MANAGES, File_get_errhandler, file_get_errhandler)
SPAN(MANAGES, File_get_group, file_get_group)
SPAN(MANAGES, File_get_info, file_get_info)
SPAN(MANAGES, File_get_position, file_get_position)
SPAN(MANAGES, File_get_position_shared, file_get_position_shared)
SPAN(MANAGES, File_get_size, file_get_size)
SPAN(MANAGES, File_get_type_extent, file_get_type_extent)
SPAN(MANAGES, File_get_view, file_get_view)
SPAN(MANAGES, File_preallocate, file_preallocate)
SPAN(MANAGES, File_seek, file_seek)
SPAN(MANAGES, File_seek_shared, file_seek_shared)
SPAN(MANAGES, File_set_atomicity, file_set_atomicity)
SPAN(MANAGES, File_set_errhandler, file_set_errhandler)
SPAN(MANAGES, File_set_info, file_set_info)
SPAN(MANAGES, File_set_size, file_set_size)
SPAN(MANAGES, File_set_view, file_set_view)
SPAN(MANAGES, Finalized, finalized)
SPAN(MANAGES, Free_mem, free_mem)
SPAN(MANAGES, Get_address, get_address)
SPAN(MANAGES, Get_count, get_count)
SPAN(MANAGES, Get_elements, get_elements)
SPAN(MANAGES, Get_elements_x, get_elements_x)
SPAN(MANAGES, Get_library_version, get_library_version)
SPAN(MANAGES, Get_processor_name, get_processor_name)
SPAN(MANAGES, Get_version, get_version)
SPAN(MANAGES, Graph_get, graph_get)
SPAN(MANAGES, Graph_map, graph_map)
SPAN(MANAGES, Graph_neighbors, graph_neighbors)
SPAN(MANAGES, Graph_neighbors_count, graph_neighbors_count)
SPAN(MANAGES, Graphdims_get, graphdims_get)
SPAN(MANAGES, Grequest_complete, grequest_complete)
SPAN(MANAGES, Grequest_start, grequest_start)
SPAN(MANAGES, Group_compare, group_compare)
SPAN(MANAGES, Group_difference, group_difference)
SPAN(MANAGES, Group_excl, group_excl)
SPAN(MANAGES, Group_free, group_free)
SPAN(MANAGES, Group_from_session_pset, group_from_session_pset)
SPAN(MANAGES, Group_incl, group_incl)
SPAN(MANAGES, Group_intersection, group_intersection)
SPAN(MANAGES, Group_range_excl, group_range_excl)
SPAN(MANAGES, Group_range_incl, group_range_incl)
SPAN(MANAGES, Group_rank, group_rank)
SPAN(MANAGES, Group_size, group_size)
SPAN(MANAGES, Group_translate_ranks, group_translate_ranks)
SPAN(MANAGES, Group_union, group_union)
SPAN(MANAGES, Info_create, info_create)
SPAN(MANAGES, Info_create_env, info_create_env)
SPAN(MANAGES, Info_delete, info_delete)
SPAN(MANAGES, Info_dup, info_dup)
SPAN(MANAGES, Info_free, info_free)
SPAN(MANAGES, Info_get, info_get)
SPAN(MANAGES, Info_get_nkeys, info_get_nkeys)
SPAN(MANAGES, Info_get_nthkey, info_get_nthkey)
SPAN(MANAGES, Info_get_string, info_get_string)
SPAN(MANAGES, Info_get_valuelen, info_get_valuelen)
SPAN(MANAGES, Info_set, info_set)
SPAN(MANAGES, Initialized, initialized)
SPAN(MANAGES, Intercomm_create_from_groups, intercomm_create_from_groups)
SPAN(MANAGES, Is_thread_main, is_thread_main)
SPAN(MANAGES, Keyval_create, keyval_create)
SPAN(MANAGES, Keyval_free, keyval_free)
SPAN(MANAGES, Lookup_name, lookup_name)
SPAN(MANAGES, Op_commutative, op_commutative)
SPAN(MANAGES, Op_create, op_create)
SPAN(MANAGES, Op_free, op_free)
SPAN(MANAGES, Open_port, open_port)
SPAN(MANAGES, Pack, pack)
SPAN(MANAGES, Pack_external, pack_external)
SPAN(MANAGES, Pack_external_size, pack_external_size)
SPAN(MANAGES, Pack_size, pack_size)
SPAN(MANAGES, Pcontrol, pcontrol)
SPAN(MANAGES, Precv_init, precv_init)
SPAN(MANAGES, Psend_init, psend_init)
SPAN(MANAGES, Publish_name, publish_name)
SPAN(MANAGES, Query_thread, query_thread)
SPAN(MANAGES, Reduce_local, reduce_local)
SPAN(MANAGES, Register_datarep, register_datarep)
SPAN(MANAGES, Session_call_errhandler, session_call_errhandler)
SPAN(MANAGES, Session_create_errhandler, session_create_errhandler)
SPAN(MANAGES, Session_finalize, session_finalize)
SPAN(MANAGES, Session_get_errhandler, session_get_errhandler)
SPAN(MANAGES, Session_get_info, session_get_info)
SPAN(MANAGES, Session_get_nth_pset, session_get_nth_pset)
SPAN(MANAGES, Session_get_num_psets, session_get_num_psets)
SPAN(MANAGES, Session_get_pset_info, session_get_pset_info)
SPAN(MANAGES, Session_init, session_init)
SPAN(MANAGES, Session_set_errhandler, session_set_errhandler)
SPAN(MANAGES, Status_set_cancelled, status_set_cancelled)
SPAN(MANAGES, Status_set_elements, status_set_elements)
SPAN(MANAGES, Status_set_elements_x, status_set_elements_x)
SPAN(MANAGES, Test_cancelled, test_cancelled)
SPAN(MANAGES, Topo_test, topo_test)
SPAN(MANAGES, Type_commit, type_commit)
SPAN(MANAGES, Type_contiguous, type_contiguous)
SPAN(MANAGES, Type_create_darray, type_create_darray)
SPAN(MANAGES, Type_create_f90_complex, type_create_f90_complex)
SPAN(MANAGES, Type_create_f90_integer, type_create_f90_integer)
SPAN(MANAGES, Type_create_f90_real, type_create_f90_real)
SPAN(MANAGES, Type_create_hindexed, type_create_hindexed)
SPAN(MANAGES, Type_create_hindexed_block, type_create_hindexed_block)
SPAN(MANAGES, Type_create_hvector, type_create_hvector)
SPAN(MANAGES, Type_create_indexed_block, type_create_indexed_block)
SPAN(MANAGES, Type_create_keyval, type_create_keyval)
SPAN(MANAGES, Type_create_resized, type_create_resized)
SPAN(MANAGES, Type_create_struct, type_create_struct)
SPAN(MANAGES, Type_create_subarray, type_create_subarray)
SPAN(MANAGES, Type_delete_attr, type_delete_attr)
SPAN(MANAGES, Type_dup, type_dup)
SPAN(MANAGES, Type_extent, type_extent)
SPAN(MANAGES, Type_free, type_free)
SPAN(MANAGES, Type_free_keyval, type_free_keyval)
SPAN(MANAGES, Type_get_attr, type_get_attr)
SPAN(MANAGES, Type_get_contents, type_get_contents)
SPAN(MANAGES, Type_get_envelope, type_get_envelope)
SPAN(MANAGES, Type_get_extent, type_get_extent)
SPAN(MANAGES, Type_get_extent_x, type_get_extent_x)
SPAN(MANAGES, Type_get_name, type_get_name)
SPAN(MANAGES, Type_get_true_extent, type_get_true_extent)
SPAN(MANAGES, Type_get_true_extent_x, type_get_true_extent_x)
SPAN(MANAGES, Type_hindexed, type_hindexed)
SPAN(MANAGES, Type_hvector, type_hvector)
SPAN(MANAGES, Type_indexed, type_indexed)
SPAN(MANAGES, Type_lb, type_lb)
SPAN(MANAGES, Type_match_size, type_match_size)
SPAN(MANAGES, Type_set_attr, type_set_attr)
SPAN(MANAGES, Type_set_name, type_set_name)
SPAN(MANAGES, Type_size, type_size)
SPAN(MANAGES, Type_size_x, type_size_x)
SPAN(MANAGES, Type_struct, type_struct)
SPAN(MANAGES, Type_ub, type_ub)
SPAN(MANAGES, Type_vector, type_vector)
SPAN(MANAGES, Unpack, unpack)
SPAN(MANAGES, Unpack_external, unpack_external)
SPAN(MANAGES, Unpublish_name, unpublish_name)
SPAN(MANAGES, Win_attach, win_attach)
SPAN(MANAGES, Win_call_errhandler, win_call_errhandler)
SPAN(MANAGES, Win_create_errhandler, win_create_errhandler)
SPAN(MANAGES, Win_create_keyval, win_create_keyval)
SPAN(MANAGES, Win_delete_attr, win_delete_attr)
SPAN(MANAGES, Win_detach, win_detach)
SPAN(MANAGES, Win_free_keyval, win_free_keyval)
SPAN(MANAGES, Win_get_attr, win_get_attr)
SPAN(MANAGES, Win_get_errhandler, win_get_errhandler)
SPAN(MANAGES, Win_get_group, win_get_group)
SPAN(MANAGES, Win_get_info, win_get_info)
SPAN(MANAGES, Win_get_name, win_get_name)
SPAN(MANAGES, Win_post, win_post)
SPAN(MANAGES, Win_set_attr, win_set_attr)
SPAN(MANAGES, Win_set_errhandler, win_set_errhandler)
SPAN(MANAGES, Win_set_info, win_set_info)
SPAN(MANAGES, Win_set_name, win_set_name)
SPAN(MANAGES, Win_shared_query, win_shared_query)
SPAN(MANAGES, Win_sync, win_sync)
SPAN(MANAGES, Wtick, wtick)
SPAN(MANAGES, Wtime, wtime)

C_SPAN(TRANSFERS, Accumulate_c)
C_SPAN(MANAGES, Buffer_attach_c)
C_SPAN(WAITS, Buffer_detach_c)
C_SPAN(MANAGES, Comm_c2f)
C_SPAN(MANAGES, Comm_f2c)
C_SPAN(MANAGES, Errhandler_c2f)
C_SPAN(MANAGES, Errhandler_f2c)
C_SPAN(MANAGES, File_c2f)
C_SPAN(MANAGES, File_f2c)
C_SPAN(MANAGES, File_get_type_extent_c)
C_SPAN(TRANSFERS, File_iread_all_c)
C_SPAN(TRANSFERS, File_iread_at_all_c)
C_SPAN(TRANSFERS, File_iread_at_c)
C_SPAN(TRANSFERS, File_iread_c)
C_SPAN(TRANSFERS, File_iread_shared_c)
C_SPAN(TRANSFERS, File_iwrite_all_c)
C_SPAN(TRANSFERS, File_iwrite_at_all_c)
C_SPAN(TRANSFERS, File_iwrite_at_c)
C_SPAN(TRANSFERS, File_iwrite_c)
C_SPAN(TRANSFERS, File_iwrite_shared_c)
C_SPAN(TRANSFERS, File_read_all_begin_c)
C_SPAN(TRANSFERS, File_read_at_all_begin_c)
C_SPAN(TRANSFERS, File_read_at_c)
C_SPAN(TRANSFERS, File_read_c)
C_SPAN(TRANSFERS, File_read_ordered_begin_c)
C_SPAN(TRANSFERS, File_read_ordered_c)
C_SPAN(TRANSFERS, File_read_shared_c)
C_SPAN(TRANSFERS, File_write_all_begin_c)
C_SPAN(TRANSFERS, File_write_at_all_begin_c)
C_SPAN(TRANSFERS, File_write_at_c)
C_SPAN(TRANSFERS, File_write_c)
C_SPAN(TRANSFERS, File_write_ordered_begin_c)
C_SPAN(TRANSFERS, File_write_ordered_c)
C_SPAN(TRANSFERS, File_write_shared_c)
C_SPAN(TRANSFERS, Get_accumulate_c)
C_SPAN(TRANSFERS, Get_c)
C_SPAN(MANAGES, Get_count_c)
C_SPAN(MANAGES, Get_elements_c)
C_SPAN(MANAGES, Group_c2f)
C_SPAN(MANAGES, Group_f2c)
C_SPAN(MANAGES, Info_c2f)
C_SPAN(MANAGES, Info_f2c)
C_SPAN(MANAGES, Message_c2f)
C_SPAN(MANAGES, Message_f2c)
C_SPAN(MANAGES, Op_c2f)
C_SPAN(MANAGES, Op_create_c)
C_SPAN(MANAGES, Op_f2c)
C_SPAN(MANAGES, Pack_c)
C_SPAN(MANAGES, Pack_external_c)
C_SPAN(MANAGES, Pack_external_size_c)
C_SPAN(MANAGES, Pack_size_c)
C_SPAN(TRANSFERS, Put_c)
C_SPAN(TRANSFERS, Raccumulate_c)
C_SPAN(MANAGES, Reduce_local_c)
C_SPAN(MANAGES, Register_datarep_c)
C_SPAN(MANAGES, Request_c2f)
C_SPAN(MANAGES, Request_f2c)
C_SPAN(TRANSFERS, Rget_accumulate_c)
C_SPAN(TRANSFERS, Rget_c)
C_SPAN(TRANSFERS, Rput_c)
C_SPAN(MANAGES, Status_c2f)
C_SPAN(MANAGES, Status_f2c)
C_SPAN(MANAGES, T_category_changed)
C_SPAN(MANAGES, T_category_get_categories)
C_SPAN(MANAGES, T_category_get_cvars)
C_SPAN(MANAGES, T_category_get_events)
C_SPAN(MANAGES, T_category_get_index)
C_SPAN(MANAGES, T_category_get_info)
C_SPAN(MANAGES, T_category_get_num)
C_SPAN(MANAGES, T_category_get_num_events)
C_SPAN(MANAGES, T_category_get_pvars)
C_SPAN(MANAGES, T_cvar_get_index)
C_SPAN(MANAGES, T_cvar_get_info)
C_SPAN(MANAGES, T_cvar_get_num)
C_SPAN(MANAGES, T_cvar_handle_alloc)
C_SPAN(MANAGES, T_cvar_handle_free)
C_SPAN(MANAGES, T_cvar_read)
C_SPAN(MANAGES, T_cvar_write)
C_SPAN(MANAGES, T_enum_get_info)
C_SPAN(MANAGES, T_enum_get_item)
C_SPAN(MANAGES, T_event_callback_get_info)
C_SPAN(MANAGES, T_event_callback_set_info)
C_SPAN(MANAGES, T_event_copy)
C_SPAN(MANAGES, T_event_get_index)
C_SPAN(MANAGES, T_event_get_info)
C_SPAN(MANAGES, T_event_get_num)
C_SPAN(MANAGES, T_event_get_source)
C_SPAN(MANAGES, T_event_get_timestamp)
C_SPAN(MANAGES, T_event_handle_alloc)
C_SPAN(MANAGES, T_event_handle_free)
C_SPAN(MANAGES, T_event_handle_get_info)
C_SPAN(MANAGES, T_event_handle_set_info)
C_SPAN(MANAGES, T_event_read)
C_SPAN(MANAGES, T_event_register_callback)
C_SPAN(MANAGES, T_event_set_dropped_handler)
C_SPAN(MANAGES, T_finalize)
C_SPAN(MANAGES, T_init_thread)
C_SPAN(MANAGES, T_pvar_get_index)
C_SPAN(MANAGES, T_pvar_get_info)
C_SPAN(MANAGES, T_pvar_get_num)
C_SPAN(MANAGES, T_pvar_handle_alloc)
C_SPAN(MANAGES, T_pvar_handle_free)
C_SPAN(MANAGES, T_pvar_read)
C_SPAN(MANAGES, T_pvar_readreset)
C_SPAN(MANAGES, T_pvar_reset)
C_SPAN(MANAGES, T_pvar_session_create)
C_SPAN(MANAGES, T_pvar_session_free)
C_SPAN(MANAGES, T_pvar_start)
C_SPAN(MANAGES, T_pvar_stop)
C_SPAN(MANAGES, T_pvar_write)
C_SPAN(MANAGES, T_source_get_info)
C_SPAN(MANAGES, T_source_get_num)
C_SPAN(MANAGES, T_source_get_timestamp)
C_SPAN(MANAGES, Type_c2f)
C_SPAN(MANAGES, Type_contiguous_c)
C_SPAN(MANAGES, Type_create_darray_c)
C_SPAN(MANAGES, Type_create_hindexed_block_c)
C_SPAN(MANAGES, Type_create_hindexed_c)
C_SPAN(MANAGES, Type_create_hvector_c)
C_SPAN(MANAGES, Type_create_indexed_block_c)
C_SPAN(MANAGES, Type_create_resized_c)
C_SPAN(MANAGES, Type_create_struct_c)
C_SPAN(MANAGES, Type_create_subarray_c)
C_SPAN(MANAGES, Type_f2c)
C_SPAN(MANAGES, Type_get_contents_c)
C_SPAN(MANAGES, Type_get_envelope_c)
C_SPAN(MANAGES, Type_get_extent_c)
C_SPAN(MANAGES, Type_get_true_extent_c)
C_SPAN(MANAGES, Type_indexed_c)
C_SPAN(MANAGES, Type_size_c)
C_SPAN(MANAGES, Type_vector_c)
C_SPAN(MANAGES, Unpack_c)
C_SPAN(MANAGES, Unpack_external_c)
C_SPAN(MANAGES, Win_c2f)
C_SPAN(MANAGES, Win_f2c)
C_SPAN(MANAGES, Win_shared_query_c)
/* clang-format on */

#undef DESCRIBED
#undef OWN
#undef SENDS
#undef STARTS_SEND
#undef PREPARES_SEND
#undef FREES
#undef CREATES
#undef COLLECTIVE
#undef SPAN
#undef C_SPAN
