#pragma once

#include <dirent.h>
#include <sys/mman.h>

#include <cstdlib>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "../../base/immovable.hpp"
#include "../../base/parsing.hpp"
#include "../../base/text.hpp"
#include "../file.hpp"
#include "../process.hpp"
#include "../shared_memory.hpp"

// What /proc shows of this process and of those that started it. Of another user's it shows no more
// than the name, and the rest reads as empty.
namespace coll::detail {

inline std::string read_of_process(int process, const char* file) {
  return read_system_file(concat("/proc/", process, "/", file));
}

/// Its program's name, cut to 15 letters.
inline std::string name_of_process(int process) {
  return std::string(trim(read_of_process(process, "comm")));
}

/// A number of its status, such as "PPid". Empty if the process has gone.
inline std::optional<unsigned long long> status_of(int process, const char* field, int base = 10) {
  const std::string status = read_of_process(process, "status");
  const std::string label = concat("\n", field, ":");
  const std::size_t at = status.find(label);
  if (at == status.npos) return std::nullopt;
  return std::strtoull(&status[at + label.size()], nullptr, base);
}

/// 0 if there is none.
inline int parent_of_process(int process) {
  return static_cast<int>(status_of(process, "PPid").value_or(0));
}

/// The parent first.
inline std::vector<int> ancestors() {
  std::vector<int> found;
  for (int next = ::getppid(); next > 0 && found.size() < 32; next = parent_of_process(next))
    found.push_back(next);
  return found;
}

/// The other processes of which `matches` is true.
template <class Matches>
std::vector<int> find_processes(const Matches& matches) {
  std::vector<int> found;
  DIR* const all = ::opendir("/proc");
  if (all == nullptr) return found;
  const scope_exit close([all] { ::closedir(all); });
  const int own = process_id();
  while (const dirent* const entry = ::readdir(all)) {  // NOLINT(concurrency-mt-unsafe)
    const int process = parse_integer<int>(entry->d_name).value_or(own);
    if (process != own && matches(process)) found.push_back(process);
  }
  return found;
}

/// The others of this process's group, which include what started it in the background.
inline std::vector<int> process_group() {
  return find_processes([group = ::getpgrp()](int process) { return ::getpgid(process) == group; });
}

/// Whether a process was started with the values that those of these variables which are set have
/// here now. They may be null.
inline bool started_with_same(int process, std::span<const char* const> variables) {
  const std::string end(1, '\0');
  const std::string all = end + read_of_process(process, "environ");
  for (const char* const name : variables) {
    const char* const value = name ? std::getenv(name) : nullptr;  // NOLINT(concurrency-mt-unsafe)
    if (value && all.find(concat(end, name, "=", value, end)) == all.npos) return false;
  }
  return true;
}

/// The path of a file that a process has mapped, and whose name starts with `stem`; or else empty.
inline std::string mapped_by(int process, const std::string& stem) {
  const std::string maps = read_of_process(process, "maps");
  const std::size_t name = maps.find("/" + stem);
  if (name == maps.npos) return {};
  const std::size_t path = maps.find('/', maps.rfind('\n', name) + 1);
  return maps.substr(path, maps.find('\n', name) - path);
}

/// A label on this process that its descendants can read. It takes no descriptor and no memory. A
/// fork copies it, and an exec drops it.
class process_label {
 public:
  /// A sandbox may forbid it, and there is then no label.
  explicit process_label(const std::string& text) {
    if (const descriptor file{::memfd_create(text.c_str(), MFD_CLOEXEC)})
      empty_file_.emplace(file, 1);
  }

  static bool is_on(int process, const std::string& text) {
    return !mapped_by(process, concat("memfd:", text, " ")).empty();
  }

 private:
  std::optional<mapping> empty_file_;
};

}  // namespace coll::detail
