#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <coll/operators.hpp>
#include <coll/shared_allocator.hpp>
#include <detail/base/copy.hpp>

#include "contest.hpp"

namespace versus {

/// One rank's buffers for a collective, and what they must hold after it. `count` is the length of
/// the larger. In "ping-pong" and "halo" each rank gets its neighbour's input. The variant may be
/// "rewritten"; "in-place"; "usual", which is both; "unaligned", which makes the count odd too; or
/// "shared", which takes the buffers from `shared_allocator`.
template <class T>
class workload {
 public:
  workload(std::string_view collective, std::string_view variant, std::size_t count,
           const coll::communicator& comm)
      : collective_(collective),
        is_rewritten_(variant == "rewritten" || variant == "usual"),
        rank_(static_cast<std::size_t>(comm.rank())),
        ranks_(static_cast<std::size_t>(comm.size())),
        block_(std::max<std::size_t>(count / ranks_, 1)),
        shared_input_(comm),
        shared_output_(comm) {
    const std::size_t skew = variant == "unaligned" ? 1 : 0;
    const bool is_whole = is_fold() || collective == "broadcast" || is_exchange();
    const bool gathers = collective == "all_gather" || collective == "gather";
    const bool scatters = collective == "reduce_scatter" || collective == "scatter";
    const std::size_t all = is_whole ? count + skew * (count / 8 | 1) : block_ * ranks_;
    const auto place = [&](auto& input, auto& output) {
      input.resize(3 * skew + (gathers ? block_ : all));
      output.resize(skew + (scatters ? block_ : all) + page / sizeof(T));
      in = std::span(input).subspan(3 * skew);
      out = std::span(output).subspan(skew + to_half_page(input.data(), output.data()),
                                      scatters ? block_ : all);
    };
    variant == "shared" ? place(shared_input_, shared_output_) : place(input_, output_);
    if (variant == "in-place" || variant == "usual" || collective == "broadcast") in = out;
    if (is_rewritten_) spare_.resize(in.size() + page / sizeof(T));
  }

  /// For a side that makes `call`, which reduces with `op` and takes `root` in turn.
  template <class Call, class Op = coll::sum>
  runner runner_for(Call call, Op op = {}) {
    const auto turn = [this, call]() {
      root = root + 1 == static_cast<int>(ranks_) ? 0 : root + 1;
      call();
    };
    const auto check = [this, turn, op]() {
      salt_ = (salt_ + 1) % period;
      fill();
      turn();
      verify(op);
      fill();
      if (!is_rewritten_) return;
      fresh_ = std::span(spare_).subspan(to_half_page(in.data(), spare_.data()), in.size());
      std::ranges::copy(in, fresh_.begin());
    };
    if (!is_rewritten_) return {repeating(turn), check};
    const auto rewrite = [this] { std::ranges::copy(fresh_, in.begin()); };
    // Where that takes less than reading the clock, it is counted for both sides.
    if (in.size_bytes() >= 16384) return {repeating(turn), check, rewrite};
    return {repeating([rewrite, turn]() { rewrite(), turn(); }), check};
  }  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): it loses track of a std::function.

  std::span<T> in;
  std::span<T> out;
  int root = 0;

 private:
  /// The input repeats, so that filling and checking take less time than the calls.
  static constexpr std::size_t period = 251;

  static constexpr std::size_t page = 4096;

  /// How many elements to skip for the output to lie half a page from the input. Two vectors whose
  /// size is a power of two lie 16 bytes apart within their pages, where Zen 3 runs memcpy at a
  /// fifth of its speed.
  static std::size_t to_half_page(const T* input, const T* output) {
    const auto* const from = reinterpret_cast<const std::byte*>(input);
    const auto* const to = reinterpret_cast<const std::byte*>(output);
    return (page / 2 - coll::detail::lead_in_page(to, from)) % page / sizeof(T);
  }

  [[nodiscard]] bool is_fold() const {
    return collective_ == "all_reduce" || collective_ == "reduce" ||
           collective_ == "inclusive_scan";
  }

  [[nodiscard]] bool is_exchange() const {
    return collective_ == "ping-pong" || collective_ == "halo";
  }

  [[nodiscard]] T value(std::size_t index, std::size_t rank) const {
    return static_cast<T>(static_cast<float>((index + salt_ + 7 * rank) % period % 13));
  }

  void fill() {
    for (std::size_t i = 0; i < std::min(period, in.size()); ++i) in[i] = value(i, rank_);
    for (std::size_t done = period; done < in.size(); done *= 2) {
      std::copy_n(in.begin(), std::min(done, in.size() - done), &in[done]);
    }
  }

  /// Of inputs from `origin` on: the fold of the ranks from `first` to `last`.
  template <class Op>
  void verify(std::span<T> part, std::size_t origin, std::size_t first, std::size_t last,
              Op op) const {
    bool is_right = part.size() <= period || std::memcmp(&part[period], part.data(),
                                                         (part.size() - period) * sizeof(T)) == 0;
    for (std::size_t i = 0; i < std::min(period, part.size()); ++i) {
      T expected = value(origin + i, first);
      for (std::size_t rank = first + 1; rank < last; ++rank)
        expected = op(expected, value(origin + i, rank));
      is_right &= part[i] == expected;
    }
    if (!is_right) throw std::runtime_error("a wrong result from " + std::string(collective_));
  }

  template <class Op>
  void verify(Op op) const {
    const auto source = static_cast<std::size_t>(root);
    if ((collective_ == "gather" || collective_ == "reduce") && rank_ != source) return;
    if (is_fold())
      return verify(out, 0, 0, collective_ == "inclusive_scan" ? rank_ + 1 : ranks_, op);
    if (collective_ == "reduce_scatter") return verify(out, rank_ * block_, 0, ranks_, op);
    if (collective_ == "broadcast") return verify(out, 0, source, source + 1, op);
    if (collective_ == "scatter") return verify(out, rank_ * block_, source, source + 1, op);
    if (is_exchange()) return verify(out, 0, rank_ ^ 1, (rank_ ^ 1) + 1, op);
    for (std::size_t rank = 0; rank < ranks_ && collective_ != "barrier"; ++rank) {
      const std::size_t origin = collective_ == "all_to_all" ? rank_ * block_ : 0;
      verify(out.subspan(rank * block_, block_), origin, rank, rank + 1, op);
    }
  }

  std::string_view collective_;
  bool is_rewritten_;
  std::size_t rank_;
  std::size_t ranks_;
  std::size_t block_;
  std::size_t salt_ = 0;
  std::vector<T> input_;
  std::vector<T> output_;
  std::vector<T, coll::shared_allocator<T>> shared_input_;
  std::vector<T, coll::shared_allocator<T>> shared_output_;
  std::vector<T> spare_;
  std::span<T> fresh_;  ///< What a rewritten input is copied from.
};

}  // namespace versus
