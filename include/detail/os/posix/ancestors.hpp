#pragma once

#include <span>
#include <string>
#include <vector>

// POSIX shows nothing of other processes. Callers get what Linux gives them where /proc is hidden:
// no ancestor is known, so launchers are told apart by their variables alone.
namespace coll::detail {

inline std::vector<int> ancestors() { return {}; }
inline std::vector<int> process_group() { return {}; }

inline std::string name_of_process(int /*process*/) { return {}; }
inline std::string mapped_by(int /*process*/, const std::string& /*stem*/) { return {}; }

inline bool started_with_same(int /*process*/, std::span<const char* const> /*variables*/) {
  return false;
}

/// No descendant could read a label, so there is none.
class process_label {
 public:
  explicit process_label(const std::string& /*text*/) {}

  static bool is_on(int /*process*/, const std::string& /*text*/) { return false; }
};

}  // namespace coll::detail
