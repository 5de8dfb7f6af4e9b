// Events, and the capture and launch of graphs.

#include <algorithm>
#include <memory>
#include <utility>

#include "stream.hpp"

namespace {

thread_local std::shared_ptr<capture> own_capture;
thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;

}  // namespace

bool stand_in::interrupts_capture() {
  if (capture_mode == cudaStreamCaptureModeRelaxed) return false;
  if (own_capture) own_capture->spoilt = true;
  return own_capture != nullptr;
}

// NOLINTBEGIN(readability-identifier-naming)
struct CUevent_st {
  int device = current_device();
  std::shared_ptr<marker> latest;
  std::shared_ptr<capture> captured_in;  ///< If its latest record was an edge of a graph.
  std::set<std::size_t> follows;
};

struct CUgraph_st {
  std::vector<node> nodes;
};

struct CUgraphExec_st : CUgraph_st {};
// NOLINTEND(readability-identifier-naming)

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  if (const cudaError_t fault = enter()) return fault;
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  enter();
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  if (const cudaError_t fault = enter()) return fault;
  CUstream_st& on = stream_of(stream);
  if (on.device != event->device) return refuse(cudaErrorInvalidResourceHandle);
  if (flags == cudaEventRecordExternal && !on.capturing) return refuse(cudaErrorIllegalState);
  if (on.capturing && flags != cudaEventRecordExternal) {
    event->captured_in = on.capturing;
    event->follows = on.capturing->follows[&on];
    return cudaSuccess;
  }
  return on.submit({cudaGraphNodeTypeEventRecord, [event](CUstream_st& launched_on) {
                      event->captured_in = nullptr;
                      event->latest = launched_on.mark();
                    }});
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  if (const cudaError_t fault = enter()) return fault;
  CUstream_st& on = stream_of(stream);
  if (flags == cudaEventWaitExternal) {
    if (!on.capturing) return refuse(cudaErrorIllegalState);
  } else if (event->captured_in) {
    if (event->captured_in->ended) return on.spoil(cudaErrorInvalidValue);
    if (on.capturing && on.capturing != event->captured_in)
      return on.spoil(cudaErrorStreamCaptureMerge);
    on.capturing = event->captured_in;
    on.capturing->follows[&on].insert(event->follows.begin(), event->follows.end());
    return cudaSuccess;
  } else if (on.capturing && event->latest) {
    return on.spoil(cudaErrorStreamCaptureIsolation);
  }
  return on.submit({cudaGraphNodeTypeWaitEvent, [event](CUstream_st& launched_on) {
                      if (event->latest)
                        launched_on.push([point = event->latest] { point->wait(); });
                    }});
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  if (const cudaError_t fault = enter()) return fault;
  if (event->captured_in) return refuse(cudaErrorCapturedEvent);
  if (interrupts_capture()) return refuse(cudaErrorStreamCaptureUnsupported);
  if (event->latest) event->latest->wait();
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  if (const cudaError_t fault = enter()) return fault;
  if (interrupts_capture()) return refuse(cudaErrorStreamCaptureUnsupported);
  return !event->latest || event->latest->is_reached() ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  enter();
  std::swap(*mode, capture_mode);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  if (const cudaError_t fault = enter()) return fault;
  static std::atomic<unsigned long long> captures;
  if (stream == nullptr) return refuse(cudaErrorStreamCaptureUnsupported);
  if (stream->capturing) return refuse(cudaErrorIllegalState);
  stream->capturing = own_capture = std::make_shared<capture>();
  own_capture->id = ++captures;
  own_capture->origin = stream;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  if (const cudaError_t fault = enter()) return fault;
  *graph = nullptr;
  if (!own_capture || own_capture->origin != stream) return refuse(cudaErrorIllegalState);
  const std::shared_ptr<capture> done = std::exchange(own_capture, nullptr);
  done->ended = true;
  const bool joined = done->follows[stream].size() == done->nodes.size();
  for (const auto& [member, nodes] : done->follows) member->capturing = nullptr;
  if (done->spoilt) return refuse(cudaErrorStreamCaptureInvalidated);
  if (!joined) return refuse(cudaErrorStreamCaptureUnjoined);
  *graph = new CUgraph_st{std::move(done->nodes)};
  return cudaSuccess;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* /*graph*/,
                                     const cudaGraphNode_t** /*dependencies*/,
#if CUDART_VERSION >= 13000
                                     const cudaGraphEdgeData** /*edges*/,
#endif
                                     size_t* /*count*/) {
  if (const cudaError_t fault = enter()) return fault;
  const std::shared_ptr<capture>& current = stream_of(stream).capturing;
  *status = cudaStreamCaptureStatusNone;
  if (!current) return cudaSuccess;
  *status = current->spoilt ? cudaStreamCaptureStatusInvalidated : cudaStreamCaptureStatusActive;
  if (id != nullptr) *id = current->id;
  return cudaSuccess;
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count) {
  if (const cudaError_t fault = enter()) return fault;
  for (std::size_t at = 0; nodes != nullptr && at < std::min(*count, graph->nodes.size()); ++at)
    nodes[at] = reinterpret_cast<cudaGraphNode_t>(&graph->nodes[at]);
  *count = graph->nodes.size();
  return cudaSuccess;
}

cudaError_t cudaGraphNodeGetType(cudaGraphNode_t handle, cudaGraphNodeType* type) {
  if (const cudaError_t fault = enter()) return fault;
  *type = reinterpret_cast<const node*>(handle)->type;
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  if (const cudaError_t fault = enter()) return fault;
  *executable = new CUgraphExec_st{*graph};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  if (const cudaError_t fault = enter()) return fault;
  for (const node& each : executable->nodes) each.action(stream_of(stream));
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  enter();
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  enter();
  delete executable;
  return cudaSuccess;
}
