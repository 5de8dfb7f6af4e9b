#pragma once

#include <algorithm>
#include <bit>
#include <complex>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

#include <coll/collectives.hpp>

// Inputs and serial loops for the property tests. Nothing here uses the library's operators.
namespace test {

/// COLL_TEST_SEED, or a fixed one.
inline std::uint64_t seed() {
  const char* const given = std::getenv("COLL_TEST_SEED");
  return given != nullptr ? std::strtoull(given, nullptr, 10) : 20261225;
}

inline std::uint64_t scramble(std::uint64_t x) {
  x = (x ^ (x >> 31)) * 0xBF58476D1CE4E5B9U + 1;
  x = (x ^ (x >> 29)) * 0x94D049BB133111EBU;
  return x ^ (x >> 32);
}

/// x -> scale * x + shift. Composition is associative and does not commute; 24 bytes.
struct affine {
  std::uint64_t scale;
  std::uint64_t shift;
  std::uint64_t depth;
};

struct compose {
  COLL_HOST_DEVICE affine operator()(const affine& f, const affine& g) const {
    return {f.scale * g.scale, f.scale * g.shift + f.shift, f.depth + g.depth};
  }
};

/// Three bytes, so that elements straddle every boundary.
struct colour {
  std::uint8_t red;
  std::uint8_t green;
  std::uint8_t blue;
};

struct blend {
  static constexpr bool commutative = true;
  COLL_HOST_DEVICE colour operator()(colour a, colour b) const {
    return {static_cast<std::uint8_t>(a.red + b.red), static_cast<std::uint8_t>(a.green ^ b.green),
            a.blue < b.blue ? a.blue : b.blue};
  }
};

template <class T>
concept real = std::floating_point<T> || coll::detail::narrow_float<T>;

/// Floats are small whole numbers, so that on up to 8 ranks every order gives the same bits.
template <class T, class Op>
T draw(std::uint64_t noise) {
  constexpr bool logical =
      std::same_as<Op, coll::logical_and> || std::same_as<Op, coll::logical_or>;
  if constexpr (logical || std::same_as<T, bool>) {
    const bool mostly = std::same_as<Op, coll::logical_and> || std::same_as<Op, coll::min>;
    return static_cast<T>(static_cast<float>((noise % 5 != 0) == mostly ? 3 : 0));
  } else if constexpr (std::integral<T>) {
    return static_cast<T>(std::same_as<Op, coll::prod> ? noise | 1U : noise);
  } else if constexpr (real<T> && sizeof(T) == 1) {
    return static_cast<T>(static_cast<float>(1 + noise % 2));
  } else if constexpr (real<T> && std::same_as<Op, coll::prod>) {
    return static_cast<T>(static_cast<float>(1 + noise % 2) * (noise % 3 == 0 ? -1.0F : 1.0F));
  } else if constexpr (real<T>) {
    return static_cast<T>(static_cast<float>(noise % 49) - 24);
  } else if constexpr (coll::detail::complex_number<T>) {
    using part = typename T::value_type;
    return T(static_cast<part>(1 + noise % 3), static_cast<part>(1 + (noise >> 8) % 2));
  } else if constexpr (std::same_as<T, affine>) {
    return {noise | 1U, scramble(noise), 1};
  } else {
    T value;
    std::memcpy(&value, &noise, sizeof value);
    return value;
  }
}

/// One step of the serial loop.
template <class Op, class T>
T step(const T& a, const T& b) {
  using exact = std::conditional_t<std::integral<T>, std::uint64_t, T>;
  if constexpr (std::same_as<Op, coll::logical_and>) {
    return static_cast<T>(a != T{} && b != T{});
  } else if constexpr (std::same_as<Op, coll::logical_or>) {
    return static_cast<T>(a != T{} || b != T{});
  } else if constexpr (std::same_as<Op, coll::sum> || std::same_as<Op, coll::avg>) {
    return static_cast<T>(static_cast<exact>(a) + static_cast<exact>(b));
  } else if constexpr (std::same_as<Op, coll::prod>) {
    const exact product = static_cast<exact>(a) * static_cast<exact>(b);
    return static_cast<T>(product);
  } else if constexpr (std::same_as<Op, coll::min>) {
    return std::min(a, b);
  } else if constexpr (std::same_as<Op, coll::max>) {
    return std::max(a, b);
  } else if constexpr (std::same_as<Op, coll::bit_and>) {
    return static_cast<T>(a & b);
  } else if constexpr (std::same_as<Op, coll::bit_or>) {
    return static_cast<T>(a | b);
  } else if constexpr (std::same_as<Op, coll::bit_xor>) {
    return static_cast<T>(a ^ b);
  } else {
    return Op{}(a, b);
  }
}

/// An element type and an operator, behind plain bytes.
struct reduction_model {
  std::size_t size;
  /// Writes element `index` of a rank's input.
  void (*input)(std::uint64_t salt, int rank, std::size_t index, std::byte* element);
  /// Whether `element` is what the serial loop gives at `index`.
  bool (*is_right)(std::uint64_t salt, int ranks, std::size_t index, const std::byte* element);
};

template <class T, class Op>
struct model_of {
  using wide = std::conditional_t<coll::detail::narrow_float<T>, float, T>;

  static T at(std::uint64_t salt, int rank, std::size_t index) {
    return draw<T, Op>(scramble(salt + index * 64 + static_cast<std::uint64_t>(rank)));
  }

  static void input(std::uint64_t salt, int rank, std::size_t index, std::byte* element) {
    const T drawn = at(salt, rank, index);
    std::memcpy(element, &drawn, sizeof drawn);
  }

  static bool is_right(std::uint64_t salt, int ranks, std::size_t index, const std::byte* element) {
    auto running = static_cast<wide>(at(salt, 0, index));
    for (int rank = 1; rank < ranks; ++rank) {
      running = step<Op>(running, static_cast<wide>(at(salt, rank, index)));
    }
    if constexpr (std::same_as<Op, coll::avg>) running /= static_cast<float>(ranks);
    const auto expected = static_cast<T>(running);
    T found;
    std::memcpy(static_cast<void*>(&found), element, sizeof found);
    // long double has padding, and a complex product may be either zero.
    if constexpr (std::same_as<T, long double> || coll::detail::complex_number<T>) {
      return found == expected;
    } else {
      return std::ranges::equal(std::span(element, sizeof(T)),
                                std::as_bytes(std::span(&expected, 1)));
    }
  }

  static constexpr reduction_model value{sizeof(T), input, is_right};
};

}  // namespace test
