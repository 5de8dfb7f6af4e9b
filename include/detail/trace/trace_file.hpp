#pragma once

#include <chrono>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

#include "../base/bits.hpp"
#include "../base/parsing.hpp"
#include "../os/file.hpp"
#include "../os/process.hpp"
#include "../state/deadline.hpp"

namespace coll::detail {

/// A JSON array of trace events, in a file to which many ranks append. It is valid JSON after every
/// addition, so it opens while the job runs, and after a rank has died.
///
/// Two of its bytes are locks. Ranks share one for as long as they have the file open, so the first
/// to come knows that what it finds is from a job that has ended. They hold the other to write.
template <class = void>
class trace_file {
 public:
  /// Throws std::runtime_error.
  explicit trace_file(const std::string& path) : file_(path) {
    if (!lock_to_write(std::chrono::seconds(30)))
      throw std::runtime_error("another process keeps it locked");
    if (file_.try_lock(presence_lock, lock::exclusive)) {
      const auto now = std::chrono::system_clock::now().time_since_epoch();
      file_.truncate(0);
      file_.write_at(
          0, concat(opening, std::chrono::duration_cast<std::chrono::seconds>(now).count(), "}}",
                    ending));
    }
    file_.try_lock(presence_lock, lock::shared);
    const std::string digits = file_.read_at(opening.size(), 32);
    const auto time = parse_integer<std::uint32_t>(digits.substr(0, digits.find('}')));
    if (!time) throw std::runtime_error("another program is using it");
    origin_ += std::chrono::seconds(*time);
    file_.try_lock(write_lock, lock::none);
  }

  /// What events count their time from.
  [[nodiscard]] std::chrono::system_clock::time_point origin() const { return origin_; }

  /// Each event in `events` follows a comma. Returns false if another rank kept the file that long.
  bool append(std::string_view events, seconds timeout) {
    if (!lock_to_write(timeout)) return false;
    try {
      write_from(find_end(), events);
    } catch (const std::exception&) {
      file_.try_lock(write_lock, lock::none);
      throw;
    }
    return file_.try_lock(write_lock, lock::none);
  }

 private:
  using lock = shared_file::lock;

  static constexpr int presence_lock = 0;
  static constexpr int write_lock = 1;
  static constexpr std::string_view opening =
      R"([{"ph":"M","name":"coll_origin","pid":0,"args":{"unix_time":)";
  static constexpr std::string_view ending = "\n]\n";

  /// The lock's holder may have been stopped, so this never blocks.
  bool lock_to_write(seconds timeout) {
    for (const clock::time_point start = clock::now();
         !file_.try_lock(write_lock, lock::exclusive);) {
      if (clock::now() - start >= timeout) return false;
      sleep_for(std::chrono::microseconds(500));
    }
    return true;
  }

  /// Where the last whole event ends. Each has a line of its own, so what a rank that was killed
  /// left of one can be cut off.
  std::size_t find_end() {
    constexpr std::size_t block = 4096;
    const std::size_t size = file_.size();
    for (std::size_t end = size; end > 1;) {
      const std::size_t start = end - smaller(end, block);
      const std::string text = file_.read_at(start, end - start);
      if (end == size && text.ends_with(ending)) return size - ending.size();
      if (const std::size_t comma = text.rfind(",\n"); comma != text.npos) {
        file_.truncate(start + comma);
        return start + comma;
      }
      end = start + 1;
    }
    throw std::runtime_error("something else has changed it");
  }

  /// If the disk fills up, the array is closed again where it ended before.
  void write_from(std::size_t end, std::string_view events) {
    try {
      file_.write_at(end, concat(events, ending));
    } catch (const std::exception&) {
      file_.truncate(end + ending.size());
      file_.write_at(end, ending);
      throw;
    }
  }

  shared_file file_;
  std::chrono::system_clock::time_point origin_;
};

}  // namespace coll::detail
