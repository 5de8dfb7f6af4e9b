#pragma once

#include <cstddef>
#include <cstring>
#include <memory>

#include "../call/transform_source.hpp"
#include "../reduce/operator_traits.hpp"

namespace coll::detail {

/// One transform_all_reduce on the host. It is also the operator on the ranks' partial results.
template <class T, class Op, class Source, class Check>
struct host_transform {
  using wide = accumulator<T, Op>;
  using partial = maybe<wide>;

  Source& source;
  Op& op;
  const Check& check;
  const T* init;  ///< Null on every rank but the first.
  partial total{};

  partial operator()(const partial& a, const partial& b) const {
    if (!a.present || !b.present) return a.present ? a : b;
    return partial::of(apply(a.value(), b.value()));
  }

  template <class Value>
  Value apply(const Value& a, const Value& b) const {
    if constexpr (by_coefficient<Value, Op>) {
      Value each;
      for (int i = 0; i < int{Value::SizeAtCompileTime}; ++i)
        each.data()[i] = apply(a.data()[i], b.data()[i]);
      return each;
    } else {
      return static_cast<Value>(op(a, b));
    }
  }

  static void fold_own(void* erased) {
    host_transform& self = *static_cast<host_transform*>(erased);
    self.check();
    if (self.init != nullptr) self.total = partial::of(static_cast<wide>(*self.init));
    self.total = self(self.total, self.fold_pairwise(0, self.source.count));
  }

  void store(T* out) const {
    const auto folded = static_cast<T>(total.value());
    std::memcpy(static_cast<void*>(out), static_cast<const void*>(std::addressof(folded)),
                sizeof folded);
    padding<T>::clear(reinterpret_cast<std::byte*>(out));
  }

  /// In order, but by halves, so that a sum's rounding error grows with log n and not with n.
  partial fold_pairwise(std::size_t first, std::size_t last) {
    if (last - first > 128) {
      const std::size_t middle = first + (last - first) / 2;
      const partial left = fold_pairwise(first, middle);
      return (*this)(left, fold_pairwise(middle, last));
    }
    partial running{};
    for (std::size_t i = first; i < last; ++i)
      running = (*this)(running, partial::of(static_cast<wide>(source(i))));
    return running;
  }
};

}  // namespace coll::detail
