#pragma once

#include <cstddef>
#include <cstdint>

#include "../../coll/policy.hpp"
#include "../base/bits.hpp"

// From a call's buffers to the addresses that one run of its policy covers.
namespace coll::detail {

/// How many scratch regions a policy may hold at once.
inline constexpr int scratch_layers = 4;

/// One rank's block of a buffer.
struct extent {
  std::size_t offset;
  std::size_t bytes;
};

/// What a part is.
enum class cutting : std::uint8_t {
  divided,  ///< A slice is a stretch of the buffer, and a part is a share of that.
  blocks,   ///< Part i is rank i's block, and a slice is the same window of every block.
  pairs,    ///< The same, but only a block's sender and receiver know its length.
};

/// Which parts of a buffer a rank has.
enum class holding : std::uint8_t { all, own, none };

/// A call's buffers, checked and without their types.
struct frame {
  struct side {
    std::byte* data;
    const extent* table;  ///< Null if the blocks are `bytes` long and lie end to end.
    holding holds;
  };

  side input;
  side output;
  /// Of the buffer if it is divided; otherwise of this rank's longest block.
  std::size_t bytes;
  cutting cut;
  const std::byte* init;  ///< One element, for an exclusive scan.

  static frame in_place(void* data, std::size_t bytes) {
    const side both{static_cast<std::byte*>(data), nullptr, holding::all};
    return {both, both, bytes, cutting::divided, nullptr};
  }
};

/// How a backend has chosen to cut a frame.
struct slicing {
  std::size_t stride;  ///< From one slice to the next, in the buffer or in each block.
  std::size_t grain;   ///< The parts of a divided slice start on multiples of this.
  std::size_t longest_message;
  std::size_t layer_bytes;  ///< Of a scratch region; 0 if the policy has promised to use none.
  int parts = 1;            ///< Of a slice.

  /// For messages of at most `chunk` bytes, unless one element of each part is more. A slice that
  /// may need scratch has at most `longest_slice`, which is no less than `chunk`.
  static constexpr slicing of(const frame& call, int ranks, const plan& promised, std::size_t chunk,
                              std::size_t longest_slice, std::size_t element, std::size_t line) {
    const std::size_t grain = line % element == 0 ? line : element;
    const int count = parts_of(call.cut, ranks, promised);
    const auto parts = static_cast<std::size_t>(count);
    const bool is_divided = call.cut == cutting::divided;
    const std::size_t message = larger(chunk / grain, std::size_t{1}) * grain;
    // `init` is kept in scratch.
    if ((promised.sends_single_parts && call.init == nullptr) || call.cut == cutting::pairs)
      return {is_divided ? message * parts : message, grain, message, 0, count};
    if (promised.most_parts > 0) {
      const std::size_t sent = smaller(static_cast<std::size_t>(promised.most_parts), parts);
      const std::size_t width = smaller(chunk / sent, longest_slice / parts) / grain * grain;
      if (width != 0)
        return {is_divided ? width * parts : width, grain, width * sent, width * parts, count};
    }
    if (is_divided) return {message, grain, message, message, count};
    const std::size_t unit = chunk / parts >= grain ? grain : element;
    const std::size_t width = larger(chunk / parts / unit, std::size_t{1}) * unit;
    return {width, grain, width * parts, width * parts, count};
  }

  static constexpr int parts_of(cutting cut, int ranks, const plan& promised) {
    return cut == cutting::divided && promised.parts > 0 ? smaller(promised.parts, ranks) : ranks;
  }

  /// An empty call is one empty slice: its messages still carry the signature.
  [[nodiscard]] constexpr std::size_t slices(const frame& call) const {
    return call.bytes <= stride ? 1 : divide_up(call.bytes, stride);
  }
};

struct stretch {
  std::byte* data;
  std::size_t bytes;
};

/// What one run of a policy covers.
class slice {
 public:
  void begin(const frame& call, const slicing& cuts, int ranks, const int* order,
             std::byte* scratch) {
    call_ = &call;
    cuts_ = &cuts;
    order_ = order;
    ranks_ = ranks;
    base_[2] = scratch;
    even_ = call.cut != cutting::pairs && !call.input.table && !call.output.table;
  }

  void use_scratch(std::byte* scratch) { base_[2] = scratch; }

  /// To the slice that starts `done` bytes in.
  void move_to(std::size_t done) {
    const frame& call = *call_;
    const std::size_t length = smaller(cuts_->stride, call.bytes - done);
    const auto parts = static_cast<std::size_t>(cuts_->parts);
    done_ = done;
    if (call.cut == cutting::divided) {
      const std::size_t grain = cuts_->grain;
      bytes_ = length;
      part_bytes_ = length <= grain ? grain : divide_up(divide_up(length, grain), parts) * grain;
      pitch_[0] = pitch_[1] = pitch_[2] = part_bytes_;
    } else {
      bytes_ = length * parts;
      part_bytes_ = pitch_[2] = length;
      pitch_[0] = call.input.holds == holding::all ? call.bytes : 0;
      pitch_[1] = call.output.holds == holding::all ? call.bytes : 0;
    }
    base_[0] = call.input.data + (even_ && call.input.holds != holding::none ? done : 0);
    base_[1] = call.output.data + (even_ && call.output.holds != holding::none ? done : 0);
  }

  [[nodiscard]] const frame& call() const { return *call_; }
  [[nodiscard]] const slicing& cuts() const { return *cuts_; }
  [[nodiscard]] std::size_t done() const { return done_; }

  [[nodiscard]] std::byte* start(space where) const { return base_[static_cast<int>(where)]; }

  /// How many of a region's parts, from entry `at` on, lie end to end.
  [[nodiscard]] int run_at(const place& local, int at) const {
    if (!even_ || local.numbered != numbering::by_rank || pitch_[index(local)] != part_bytes_)
      return 1;
    const int head = local.last - local.first;
    return (at < head ? head : local.count()) - at;
  }

  /// That many of them, or fewer.
  [[nodiscard]] stretch find(const place& local, int at, int parts) const {
    if (parts == 0) return {base(local), 0};
    const int first = part_at(local, at);
    if (even_) {
      const std::size_t bytes = offset(first + parts) - offset(first);
      const std::size_t skipped = bytes == 0 ? 0 : static_cast<std::size_t>(first);
      return {base(local) + skipped * pitch_[index(local)], bytes};
    }
    const extent block = block_of(local.where, first);
    if (block.bytes <= done_) return {base(local), 0};
    const std::size_t start = local.where == space::scratch
                                  ? static_cast<std::size_t>(first) * part_bytes_
                                  : block.offset + done_;
    return {base(local) + start, smaller(block.bytes - done_, part_bytes_)};
  }

  /// The whole length of the block that a region starts in.
  [[nodiscard]] std::size_t block_bytes(const place& local) const {
    return local.count() == 0 ? 0 : block_of(local.where, part_at(local, 0)).bytes;
  }

 private:
  static int index(const place& local) { return static_cast<int>(local.where); }

  [[nodiscard]] std::byte* base(const place& local) const {
    return base_[index(local)] + local.layer * cuts_->layer_bytes;
  }

  [[nodiscard]] std::size_t offset(int part) const {
    return smaller(static_cast<std::size_t>(part) * part_bytes_, bytes_);
  }

  [[nodiscard]] int part_at(const place& local, int at) const {
    return local.part_at(at, order_, ranks_);
  }

  /// A side without a table has the other side's lengths, or else is a single block.
  [[nodiscard]] extent block_of(space where, int part) const {
    const frame::side& side = where == space::input ? call_->input : call_->output;
    const frame::side& other = where == space::input ? call_->output : call_->input;
    if (side.table != nullptr) return side.table[part];
    return {0, other.table != nullptr ? other.table[part].bytes : call_->bytes};
  }

  const frame* call_;
  const slicing* cuts_;
  const int* order_;
  int ranks_;
  bool even_;  ///< No table gives the blocks' places.
  std::size_t done_;
  std::size_t bytes_;  ///< Of all the parts.
  std::size_t part_bytes_;
  std::byte* base_[3];
  std::size_t pitch_[3];  ///< From one part to the next.
};

}  // namespace coll::detail
