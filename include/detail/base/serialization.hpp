#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

// The encoding of control messages: little-endian integers, counted strings and vectors, and
// structs that list their members in `fields`.
namespace coll::detail {

static_assert(std::endian::native == std::endian::little, "coll: big-endian hosts are unsupported");

class wire_writer {
 public:
  template <class... Fields>
  void operator()(const Fields&... fields) {
    (put(fields), ...);
  }

  std::string bytes;

 private:
  [[gnu::cold, gnu::noinline]] void append(const void* data, std::size_t size) {
    bytes.append(static_cast<const char*>(data), size);
  }

  template <class T>
  void put(const T& value) {
    if constexpr (std::is_scalar_v<T>) {
      append(&value, sizeof value);
    } else {
      T::fields(value, *this);
    }
  }

  void put(const std::string& text) {
    put(static_cast<std::uint32_t>(text.size()));
    append(text.data(), text.size());
  }

  template <class T>
  void put(const std::vector<T>& items) {
    put(static_cast<std::uint32_t>(items.size()));
    for (const T& item : items) put(item);
  }
};

/// Allocates in proportion to the bytes that it was given, whatever lengths they claim.
class wire_reader {
 public:
  explicit wire_reader(std::string_view bytes) : rest_(bytes) {}

  /// Returns whether everything so far has been well formed.
  template <class... Fields>
  bool operator()(Fields&... fields) {
    (get(fields), ...);
    return is_valid_;
  }

 private:
  [[gnu::cold, gnu::noinline]] std::string_view take(std::size_t count) {
    is_valid_ = is_valid_ && count <= rest_.size();
    if (!is_valid_) return {};
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <class T>
  void get(T& value) {
    if constexpr (std::is_scalar_v<T>) {
      const std::string_view taken = take(sizeof value);
      if (!taken.empty()) std::memcpy(&value, taken.data(), taken.size());
    } else {
      T::fields(value, *this);
    }
  }

  void get(bool& flag) { flag = take(1) == "\1"; }

  [[gnu::cold, gnu::noinline]] void get(std::string& text) {
    std::uint32_t length = 0;
    get(length);
    text = take(length);
  }

  template <class T>
  void get(std::vector<T>& items) {
    std::uint32_t count = 0;
    get(count);
    for (; count > 0 && is_valid_; --count) get(items.emplace_back());
  }

  std::string_view rest_;
  bool is_valid_ = true;
};

inline constexpr std::string_view hex_digits = "0123456789abcdef";

inline std::string to_hex(std::string_view bytes) {
  std::string text;
  for (const char each : bytes) {
    const auto byte = static_cast<unsigned char>(each);
    text += {hex_digits[byte >> 4], hex_digits[byte & 0xFU]};
  }
  return text;
}

/// Other letters give rubbish, for the next parser to refuse.
inline std::string from_hex(std::string_view text) {
  std::string bytes;
  for (std::size_t at = 0; at + 1 < text.size(); at += 2)
    bytes += static_cast<char>(hex_digits.find(text[at]) << 4 | hex_digits.find(text[at + 1]));
  return bytes;
}

template <class... Fields>
std::string encode(const Fields&... fields) {
  wire_writer writer;
  writer(fields...);
  return std::move(writer.bytes);
}

template <class... Fields>
[[nodiscard]] bool decode(std::string_view bytes, Fields&... fields) {
  return wire_reader(bytes)(fields...);
}

}  // namespace coll::detail
