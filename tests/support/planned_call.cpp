#include "planned_call.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>

#include "job.hpp"

namespace test {
namespace {

using enum call_type;

/// Decides a call from a seed, and fills in what one rank has before it and after.
template <class T>
class planner {
 public:
  planner(planned_call& call, std::uint64_t seed, int rank, int ranks, std::size_t longest)
      : call_(call),
        random_(seed),
        salt_(random_()),
        me_(static_cast<std::size_t>(rank)),
        n_(static_cast<std::size_t>(ranks)),
        longest_(longest / sizeof(T)),
        even_(some_count()),
        root_(random_() % n_),
        shift_(random_() % n_),
        wraps_(random_() % 2 == 0),
        wants_in_place_(random_() % 3 == 0) {
    const bool is_v = is(reduce_scatter_v, all_gather_v, gather_v, scatter_v, all_to_all_v);
    for (std::size_t pair = 0; pair < n_ * n_; ++pair)
      table_.push_back(is_v ? some_count() : even_);
    call.displaced = is_v && random_() % 2 == 0;
    call.root = static_cast<int>(root_);
    call.tag = static_cast<int>(random_() % 3) - 1;
    call.init = scramble(salt_ + me_);
    random_.seed(seed + 1 + me_);  // The rest may differ from rank to rank.
    size_sides();
    fill();
  }

 private:
  [[nodiscard]] bool is(auto... types) const { return ((call_.type == types) || ...); }

  std::size_t some_count() {
    const std::uint64_t kind = random_() % 8;
    const std::size_t bound = kind == 0 ? 0 : kind < 4 ? 9 : kind < 7 ? longest_ / 50 : longest_;
    return random_() % (bound + 1);
  }

  /// Of the block that belongs to a rank, or in an all-to-all that one rank has for another.
  [[nodiscard]] std::size_t count_of(std::size_t owner, std::size_t other = 0) const {
    if (wants_in_place_ && is(all_to_all_v) && other < owner) std::swap(owner, other);
    return table_[owner * n_ + other];
  }

  planned_call::side wide(const auto& count) {
    planned_call::side side{.displacements = std::vector<std::size_t>(n_)};
    std::vector<std::size_t> order(n_);
    std::iota(order.begin(), order.end(), 0);
    if (call_.displaced) std::ranges::shuffle(order, random_);
    for (std::size_t rank = 0; rank < n_; ++rank) side.counts.push_back(count(rank));
    for (const std::size_t rank : order) {
      side.displacements[rank] = side.size + (call_.displaced ? random_() % 3 : 0);
      side.size = side.displacements[rank] + side.counts[rank];
    }
    return side;
  }

  void size_sides() {
    const auto owned = [this](std::size_t rank) { return count_of(rank); };
    const bool is_root = me_ == root_;
    planned_call::side& in = call_.in;
    planned_call::side& out = call_.out;
    in.size = out.size = is(barrier) ? 0 : even_;
    if (is(reduce) && !is_root) out = {};
    if (is(reduce_scatter, reduce_scatter_v, scatter, scatter_v)) {
      in = is_root || is(reduce_scatter, reduce_scatter_v) ? wide(owned) : planned_call::side{};
      out.size = count_of(me_);
    } else if (is(all_gather, all_gather_v, gather, gather_v)) {
      out = is_root || is(all_gather, all_gather_v) ? wide(owned) : planned_call::side{};
      in.size = count_of(me_);
    } else if (is(all_to_all, all_to_all_v)) {
      in = wide([this](std::size_t rank) { return count_of(me_, rank); });
      out = wants_in_place_ ? in : wide([this](std::size_t rank) { return count_of(rank, me_); });
    } else if (is(send_recv)) {
      if (wraps_ || me_ + shift_ < n_) call_.to = static_cast<int>((me_ + shift_) % n_);
      if (wraps_ || me_ >= shift_) call_.from = static_cast<int>((me_ + n_ - shift_) % n_);
    } else if (is(send_or_recv) && shift_ != 0) {
      if (me_ == root_) call_.to = static_cast<int>((root_ + shift_) % n_);
      if (me_ == (root_ + shift_) % n_) call_.from = static_cast<int>(root_);
    }

    in.start = out.start = 1 + random_() % 3;
    const bool has_both = (is_root || !is(reduce, gather, gather_v, scatter, scatter_v)) &&
                          !is(send_recv, send_or_recv);
    if (!is(broadcast) && !(wants_in_place_ && has_both)) {
      out.start += in.size + random_() % 3;
    } else if (in.counts.empty() != out.counts.empty()) {
      (in.counts.empty() ? in : out).start += (in.counts.empty() ? out : in).displacements[me_];
    }
  }

  /// Element `i` of a block of a rank's input.
  [[nodiscard]] T input(std::size_t rank, std::size_t block, std::size_t i) const {
    return draw<T, operator_for<T>>(scramble(salt_ + (i * 64 + block) * 64 + rank));
  }

  [[nodiscard]] T fold(T running, std::size_t first, std::size_t last, std::size_t block,
                       std::size_t i) const {
    for (std::size_t rank = first; rank < last; ++rank) {
      running = operator_for<T>{}(running, input(rank, block, i));
    }
    return running;
  }

  [[nodiscard]] T output(std::size_t block, std::size_t i) const {
    if (is(all_reduce, reduce)) return fold(input(0, 0, i), 1, n_, 0, i);
    if (is(reduce_scatter, reduce_scatter_v)) return fold(input(0, me_, i), 1, n_, me_, i);
    if (is(inclusive_scan)) return fold(input(0, 0, i), 1, me_ + 1, 0, i);
    if (is(exclusive_scan)) return fold(draw<T, operator_for<T>>(call_.init), 0, me_, 0, i);
    if (is(broadcast)) return input(root_, 0, i);
    if (is(scatter, scatter_v)) return input(root_, me_, i);
    if (is(all_to_all, all_to_all_v)) return input(block, me_, i);
    if (is(send_recv, send_or_recv)) return input(static_cast<std::size_t>(call_.from), 0, i);
    return input(block, 0, i);
  }

  static void store(std::vector<std::byte>& memory, const planned_call::side& side,
                    const auto& value) {
    const bool is_wide = !side.counts.empty();
    for (std::size_t block = 0; block < (is_wide ? side.counts.size() : 1); ++block) {
      const std::size_t start = side.start + (is_wide ? side.displacements[block] : 0);
      for (std::size_t i = 0; i < (is_wide ? side.counts[block] : side.size); ++i) {
        const T element = value(block, i);
        std::memcpy(&memory[(start + i) * sizeof(T)], &element, sizeof element);
      }
    }
  }

  void fill() {
    const std::size_t end =
        std::max(call_.in.start + call_.in.size, call_.out.start + call_.out.size);
    call_.before.assign((end + 2) * sizeof(T), std::byte{0xA5});
    store(call_.before, call_.in,
          [this](std::size_t block, std::size_t i) { return input(me_, block, i); });
    call_.after = call_.before;
    if (is(send_recv, send_or_recv) && call_.from == coll::no_rank) return;
    store(call_.after, call_.out,
          [this](std::size_t block, std::size_t i) { return output(block, i); });
  }

  planned_call& call_;
  std::mt19937_64 random_;
  std::uint64_t salt_;
  std::size_t me_;
  std::size_t n_;
  std::size_t longest_;
  std::size_t even_;
  std::size_t root_;
  std::size_t shift_;
  bool wraps_;
  bool wants_in_place_;
  std::vector<std::size_t> table_;
};

}  // namespace

planned_call::planned_call(std::uint64_t seed, call_type kind, std::size_t index, int rank,
                           int ranks, std::size_t longest)
    : type(kind), algorithm(index) {
  dispatch(type, algorithm,
           [&]<class T>(auto, T, auto) { planner<T>(*this, seed, rank, ranks, longest); });
  name = coll::detail::concat("call type ", static_cast<int>(type), ", algorithm ", algorithm,
                              ", seed ", seed, ", rank ", rank, " of ", ranks, ", ", in.size,
                              " in and ", out.size, " out");
}

void planned_call::check(std::span<const std::byte> memory) const {
  if (std::memcmp(memory.data(), after.data(), after.size()) == 0) return;
  const auto wrong = std::ranges::mismatch(memory, after).in1 - memory.begin();
  expect(false, coll::detail::concat("byte ", wrong, " is wrong after ", name));
}

}  // namespace test
