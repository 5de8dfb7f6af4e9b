// coll._cuda: a group's calls on device memory. It takes addresses and streams as integers, and
// knows nothing of PyTorch. python/coll/_cuda.pyi describes it.

#include <nanobind/nanobind.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include <detail/call/signing.hpp>

#include "../native/arguments.hpp"
#include "../native/errors.hpp"
#include "../native/forms.hpp"
#include "../native/shared_communicator.hpp"
#include "host_record.hpp"
#include "members.hpp"

namespace coll::python {
namespace {

/// The GIL guards it, but is released while a kernel is launched. So the caller must see that one
/// thread at a time launches with the same peer.
class cuda_group : detail::immovable {
 public:
  /// As a peer: all the ranks.
  static constexpr int everyone = -1;

  explicit cuda_group(nb::object owner)
      : host_(std::move(owner)), failure_(std::make_shared<group_failure>(host().state())) {}

  ~cuda_group() { release(); }

  void prepare(int peer, const place& where) {
    const int rank = host().rank();
    std::vector<int> pair;
    if (peer != everyone) pair = {std::min(rank, peer), std::max(rank, peer)};
    if (peer == everyone) record_.add_set_up(host(), site_of(where));
    members_[peer] = std::make_shared<gpu_members>(host(), failure_, std::move(pair));
  }

  void connect(int peer, int device) {
    without_gil(peer, [&](gpu_members& with) { with.connect(device); });
    if (peer == everyone && members_.contains(peer))
      record_.follow(failure_->history(), members_[peer]->state().shared_history());
  }

  void start(std::string_view collective, std::string_view type, std::string_view op,
             std::string_view label, const buffer& input, const buffer& output, int root,
             double timeout, const place& where, stream_handle stream) {
    const std::optional<call_name> name = find_call(collective, type, op);
    const gpu_form call =
        name ? find_gpu_form(name->call, name->type, name->op, label) : gpu_form{};
    if (call.form == nullptr) {
      refuse(host(),
             detail::concat("asked ", collective, " for ", op.empty() ? "tensors" : op, " of ",
                            type, ", which coll does not have for CUDA tensors"),
             where);
    }
    const detail::arguments given{side_of(input), side_of(output), root};
    const detail::call_site site = site_of(where);
    record_.add_collective(host(), *call.form, narrow_side(call.form->rules, given).size, root,
                           site);
    without_gil(everyone, [&](const gpu_members& all) {
      all.launch(call, given, stream, detail::seconds(timeout), site);
    });
  }

  void announce(bool sends, int peer, int tag, double timeout, const place& where) {
    record_.add_transfer(host(), sends, peer, tag, detail::seconds(timeout), site_of(where));
  }

  void transfer(bool sends, std::string_view type, const buffer& data, int peer, int tag,
                double timeout, const place& where, stream_handle stream) {
    const auto element = find_name<compiled::element>(type, compiled::elements);
    const detail::call_kind* const kind = element ? find_gpu_transfer(sends, *element) : nullptr;
    if (kind == nullptr) refuse(host(), detail::concat("passed a CUDA tensor of ", type), where);
    const detail::arguments::side side = side_of(data);
    const detail::p2p_message message =
        detail::make_transfer(*kind, side.data, side.size, peer, tag, site_of(where));
    without_gil(peer, [&](const gpu_members& pair) {
      pair.launch(message, sends, stream, detail::seconds(timeout));
    });
  }

  void check() const {
    failure_->throw_if_failed();
    for (const auto& [peer, each] : members_) {
      if (each->is_connected()) each->check();
    }
  }

  void release() {
    auto members = std::exchange(members_, {});
    std::list<request> requests = record_.take_requests();
    if (failure_->history().is_disowned()) {
      // A forked child has neither the threads nor the GPU that the destructors would use.
      static auto& abandoned = *new std::vector<decltype(members)>;
      abandoned.push_back(std::move(members));
      return;
    }
    const nb::gil_scoped_release unlocked;
    requests.clear();
    // In the peers' order, since each waits a little for its peers to do the same.
    for (auto& [peer, each] : members) each.reset();
  }

 private:
  [[nodiscard]] detail::host_engine& host() const { return host_.engine(); }

  /// The members stay alive even if another thread releases the group meanwhile.
  template <class Work>
  void without_gil(int peer, const Work& work) const {
    failure_->throw_if_failed();
    const auto found = members_.find(peer);
    if (found == members_.end()) throw_destroyed();
    std::shared_ptr<gpu_members> kept = found->second;
    const nb::gil_scoped_release unlocked;
    work(*std::exchange(kept, nullptr));
  }

  shared_communicator host_;
  std::shared_ptr<group_failure> failure_;
  host_record record_;
  std::map<int, std::shared_ptr<gpu_members>> members_;  ///< By peer.
};

}  // namespace

void define_cuda(nb::module_& cuda) {
  nb::set_leak_warnings(false);
  nb::register_exception_translator(raise_in_python);
  cuda.def("find_missing", &find_missing);
  nb::class_<cuda_group>(cuda, "Group")
      .def(nb::init<nb::object>())
      .def_static("make_stream", &make_stream)
      .def_static("ignore_captures", &ignore_captures)
      .def("prepare", &cuda_group::prepare)
      .def("connect", &cuda_group::connect)
      .def("start", &cuda_group::start)
      .def("announce", &cuda_group::announce)
      .def("transfer", &cuda_group::transfer)
      .def("check", &cuda_group::check)
      .def("release", &cuda_group::release);
}

}  // namespace coll::python

NB_MODULE(_cuda, cuda) { coll::python::define_cuda(cuda); }
