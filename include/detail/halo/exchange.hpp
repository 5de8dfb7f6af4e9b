#pragma once

#include <cstddef>
#include <cstring>
#include <exception>
#include <memory>
#include <source_location>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "../../coll/request.hpp"
#include "../../coll/send_recv.hpp"
#include "../base/immovable.hpp"
#include "packed_faces.hpp"
#include "set_up.hpp"

namespace coll::detail {

/// What a `coll::halo` is made of. Its messages go on a communicator of its own, so that no receive
/// of the user's can match one, whatever its tag and source.
template <class T, std::size_t Dimensions>
class halo_exchange : immovable {
 public:
  /// Collective.
  halo_exchange(const host_executor<>& on, const indices<Dimensions>& extents,
                std::span<const halo_face<Dimensions>> faces, std::source_location where)
      : extents_(extents), timeout_(on.timeout()) {
    const std::string fault = detail::fault_in_faces(faces, extents, on.size());
    if (!fault.empty()) refuse_halo<T>(on.engine(), errc::invalid_argument, fault, where);
    try {
      plan(faces, on.rank(), on.size());
    } catch (const std::exception&) {
      refuse_halo<T>(on.engine(), errc::resource, "has no memory for a copy of its faces", where);
    }
    detail::compare_faces<T>(on, faces, where);
    engine_ = on.engine().duplicate_for("halo");
  }

  [[nodiscard]] host_executor<> executor() const { return {*engine_, timeout_}; }

  /// The steps run one after another, so that no thread is needed. All ranks take
  /// them by increasing distance, so each finds its partners in the same step, and none deadlocks.
  void run(const arguments::side& array, std::source_location where) {
    pack(array, where);
    for (const step& each : steps_)
      coll::send_recv(executor(), each.out, each.to, each.in, each.from, 0, where);
    incoming_.unpack(array.data);
  }

  void start(const arguments::side& array, std::source_location where) {
    pack(array, where);
    is_started_ = true;
    array_ = array.data;
    for (const step& each : steps_) {
      requests_.push_back(
          coll::send_recv(executor().async(), each.out, each.to, each.in, each.from, 0, where));
    }
  }

  void wait() {
    if (!std::exchange(is_started_, false)) return;
    coll::wait_all(requests_);
    requests_.clear();
    throw_if_failed();  // start() may have thrown, with only some of the steps begun.
    incoming_.unpack(array_);
  }

 private:
  using side = packed_faces<sizeof(T), Dimensions>;

  /// The messages to the rank at some distance above this one, and from the rank as far below.
  struct step {
    std::span<T> out{};
    int to = no_rank;
    std::span<T> in{};
    int from = no_rank;
  };

  void plan(std::span<const halo_face<Dimensions>> faces, int rank, int ranks) {
    std::vector<typename side::face> sent;
    std::vector<typename side::face> received;
    for (const halo_face<Dimensions>& face : faces) {
      if (face.to != no_rank) sent.push_back({wrap(face.to - rank, ranks), face.send});
      if (face.from != no_rank) received.push_back({wrap(rank - face.from, ranks), face.receive});
    }
    outgoing_ = side(sent, extents_);
    incoming_ = side(received, extents_);
    auto out = outgoing_.messages();
    auto in = incoming_.messages();
    while (!out.empty() || !in.empty()) {
      const int distance =
          smaller(out.empty() ? ranks : out[0].distance, in.empty() ? ranks : in[0].distance);
      step next;
      next.out = take(outgoing_, out, distance);
      next.in = take(incoming_, in, distance);
      if (!next.out.empty()) next.to = wrap(rank + distance, ranks);
      if (!next.in.empty()) next.from = wrap(rank - distance, ranks);
      if (distance == 0) {
        own_ = next;
      } else {
        steps_.push_back(next);
      }
    }
    requests_.reserve(steps_.size());
  }

  /// Removes the first message of `rest` and returns its elements, if it is for this distance.
  static std::span<T> take(const side& faces, std::span<const typename side::message>& rest,
                           int distance) {
    if (rest.empty() || rest[0].distance != distance) return {};
    const std::span elements(reinterpret_cast<T*>(faces.data_of(rest[0])), rest[0].count);
    rest = rest.subspan(1);
    return elements;
  }

  /// A message to no rank only checks that the communicator has not failed.
  void throw_if_failed() const { executor().exchange({}, {}); }

  void pack(const arguments::side& array, std::source_location where) {
    throw_if_failed();
    const auto refuse = [&](const auto&... pieces) {
      refuse_halo<T>(*engine_, errc::invalid_argument, concat(pieces...), where);
    };
    if (is_started_) refuse("began a halo exchange before it had waited for the last one");
    if (array.size != detail::volume(extents_)) {
      refuse("passed an array of ", array.size, " elements to a halo that was set up for extents ",
             detail::in_braces(extents_));
    }
    if (array.data == nullptr && array.size != 0) refuse("passed a null buffer that is not empty");
    outgoing_.pack(array.data);
    if (!own_.out.empty())
      std::memcpy(static_cast<void*>(own_.in.data()), static_cast<const void*>(own_.out.data()),
                  own_.out.size_bytes());
  }

  indices<Dimensions> extents_;
  seconds timeout_;
  side outgoing_;
  side incoming_;
  step own_;  ///< The faces that this rank sends to itself.
  std::vector<step> steps_;
  bool is_started_ = false;
  std::byte* array_ = nullptr;  ///< Of the exchange that has been started.
  // Last, so that the messages end before their buffers go.
  std::unique_ptr<host_engine> engine_;
  std::vector<request> requests_;
};

}  // namespace coll::detail
