#include "gpu.hpp"

#include <map>
#include <optional>
#include <source_location>
#include <utility>

#include <detail/call/p2p_checks.hpp>
#include <detail/device/p2p_launcher.cuh>
#include <table/device_forms.cuh>

namespace coll::python {
namespace {

using detail::device::device_form;

/// A call of the table's whose signature has other text for its operator.
struct relabelled : detail::immovable {
  relabelled(const device_form& model, std::string_view text)
      : label(text), form(model.form), type{form,          model.plan_for,      model.policy,
                                            model.element, model.may_use_lines, model.averages,
                                            model.scales,  model.launch} {
    form.kind.op = label;
    form.kind = detail::hashed(form.kind);
  }

  std::string label;
  detail::call_form form;
  device_form type;
};

cudaStream_t stream_of(stream_handle handle) {
  return reinterpret_cast<cudaStream_t>(handle);  // NOLINT(*-no-int-to-ptr)
}

/// The device stays current. Going back to the thread's default would make a context on GPU 0.
void choose_device(int index) { detail::device::check(cudaSetDevice(index), "cudaSetDevice"); }

/// Unlike in C++, a failed kernel traps by default: nothing in a training loop asks whether the
/// gradients are right before the optimizer reads them.
detail::device::device_settings read_settings(const gpu_communicator::settings& given) {
  choose_device(given.device);
  detail::device::device_settings found = detail::device::read_device_settings({});
  found.trap = detail::device::read_switch("COLL_GPU_TRAP", "trap", std::nullopt, true);
  if (found.max_blocks == 0) found.max_blocks = given.default_blocks;
  found.on_failure = [tell = given.on_failure, traps = found.trap](const error& cause) {
    return tell(cause, traps);
  };
  return found;
}

}  // namespace

std::string find_missing() {
  try {
    detail::device::current_device();
    return {};
  } catch (const detail::device::runtime_failure& failure) {
    return failure.what();
  }
}

stream_handle make_stream(int device) {
  try {
    choose_device(device);
    return reinterpret_cast<stream_handle>(detail::device::make_stream().release());
  } catch (const detail::device::runtime_failure& failure) {
    throw error(errc::cuda, {}, detail::concat("coll: ", failure.what()));
  }
}

void ignore_captures() {
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  detail::device::succeeded(cudaThreadExchangeStreamCaptureMode(&mode));
}

gpu_form find_gpu_form(compiled::collective call, compiled::element type, compiled::reduction op,
                       std::string_view label) {
  // Histories point to a form, so that is never freed.
  static auto& labelled = *new std::map<std::pair<const device_form*, std::string>, relabelled>;
  const device_form* found = compiled::find_device_form(call, type, op);
  if (found == nullptr) return {};
  if (!label.empty())
    found = &labelled.try_emplace({found, std::string(label)}, *found, label).first->second.type;
  return {found, &found->form};
}

const detail::call_kind* find_gpu_transfer(bool sends, compiled::element type) {
  return compiled::find_device_transfer(sends, type);
}

gpu_communicator::gpu_communicator(communicator& ranks, const settings& given)
    : context_(detail::device::context::make(
          ranks, [&] { return read_settings(given); }, std::source_location::current())) {}

gpu_communicator::~gpu_communicator() = default;

detail::call_state& gpu_communicator::state() const { return context_->state; }

void gpu_communicator::launch(const gpu_form& call, const detail::arguments& given,
                              stream_handle on, detail::seconds timeout,
                              detail::call_site where) const {
  const compiled::scale unused;
  detail::device::launcher(*context_, stream_of(on), timeout)
      .run(*call.type, given, &unused, where);
}

void gpu_communicator::launch(const detail::p2p_message& message, bool sends, stream_handle on,
                              detail::seconds timeout) const {
  detail::check_messages(state(), message, {});
  const detail::device::posted_message posted{message, sends};
  detail::device::p2p_launcher(*context_, stream_of(on), timeout).run({&posted, 1});
}

void gpu_communicator::check() const { context_->check(); }

}  // namespace coll::python
