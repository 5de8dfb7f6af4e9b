// The library `coll::compiled`: the control plane, the algorithms that `automatic` holds, and the
// part of the host's executor that no type or operator changes. A program that defines
// COLL_SEPARATE_COMPILATION links this in place of compiling it.

#include <coll/policies/automatic_with.hpp>
#include <detail/schedule/chooser_impl.hpp>
#include <net/job/start_up_impl.hpp>
#include <net/socket/link_source_impl.hpp>

namespace coll::detail {

template std::unique_ptr<host_engine> join_job<>(const transport_kind&, const options&);
template std::unique_ptr<host_engine> join_job_through<>(const transport_kind&, const options&,
                                                         side_channel&, const placement&);
template void run_threads<>(const transport_kind&, const options&, int, const rank_body&);
template std::unique_ptr<link_source> make_link_source<>(net::setup&, std::string_view);

template algorithm_list built_in_algorithms<all_reduce_policy<automatic>>();
template algorithm_list built_in_algorithms<reduce_policy<automatic>>();
template algorithm_list built_in_algorithms<reduce_scatter_policy<automatic>>();
template algorithm_list built_in_algorithms<inclusive_scan_policy<automatic>>();
template algorithm_list built_in_algorithms<exclusive_scan_policy<automatic>>();
template algorithm_list built_in_algorithms<broadcast_policy<automatic>>();
template algorithm_list built_in_algorithms<all_gather_policy<automatic>>();
template algorithm_list built_in_algorithms<gather_policy<automatic>>();
template algorithm_list built_in_algorithms<scatter_policy<automatic>>();
template algorithm_list built_in_algorithms<all_to_all_policy<automatic>>();
template algorithm_list built_in_algorithms<barrier_policy<automatic>>();

}  // namespace coll::detail
