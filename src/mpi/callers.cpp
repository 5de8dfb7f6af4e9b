#include "callers.hpp"

#include <dlfcn.h>
#include <link.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <map>
#include <mutex>
#include <utility>

#include <detail/base/text.hpp>
#include <detail/os/command.hpp>

namespace coll::mpi {
namespace {

using call_address = std::pair<const char*, const void*>;

std::string spell_place(const call_address& at) {
  Dl_info symbol{};
  link_map* module = nullptr;
  if (::dladdr1(at.second, &symbol, reinterpret_cast<void**>(&module), RTLD_DL_LINKMAP) == 0)
    return at.first;
  std::error_code failure;
  const std::filesystem::path path =
      std::filesystem::canonical(*module->l_name == 0 ? "/proc/self/exe" : module->l_name, failure);
  if (failure) return at.first;
  // The byte before a return address belongs to the call.
  const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(at.second) - 1 - module->l_addr;
  std::array<char, 24> digits{};
  std::snprintf(digits.data(), digits.size(), "+0x%jx]", std::uintmax_t{offset});
  return detail::concat(at.first, " in [", path.native(), digits.data());
}

[[gnu::noinline]] const char* find_place(const call_address& at) {
  struct places {
    std::mutex mutex;
    std::map<call_address, std::string> texts;
  };
  static places& known = *new places;  // Never freed: a monitor may still read one during exit.
  const std::lock_guard lock(known.mutex);
  std::string& text = known.texts[at];
  if (text.empty()) text = spell_place(at);
  return text.c_str();
}

/// A C++ function's name without its parameters, unless it is a template, lambda or operator.
std::string_view unqualified(std::string_view name) {
  if (name.find_first_of("<{") != std::string_view::npos ||
      name.find("operator") != std::string_view::npos)
    return name;
  constexpr std::string_view anonymous = "(anonymous namespace)::";
  if (const std::size_t at = name.find(anonymous); at < name.find('(') + 1)
    name.remove_prefix(at + anonymous.size());
  return name.substr(0, name.find('('));
}

/// Empty if the file has no symbol there.
std::string look_up(std::string_view path, std::string_view offset) {
  if (offset.find_first_not_of("0123456789abcdefx") != std::string_view::npos) return {};
  // It prints a function's name on one line, and a file and line on the next, or question marks.
  const std::string output = detail::output_of(
      detail::concat("unset LD_PRELOAD; addr2line -Cfs ", offset, " -e"), std::string(path));
  std::string_view rest = detail::trim(output);
  const std::size_t last_break = rest.rfind('\n');
  if (last_break == std::string_view::npos) return {};
  std::string_view line = rest.substr(last_break + 1);
  rest = rest.substr(0, last_break);
  const std::string_view name = unqualified(rest.substr(rest.rfind('\n') + 1));
  if (name == "??") return {};
  line = line.substr(0, line.find(" (discriminator"));
  const bool has_line = !line.ends_with('?') && !line.ends_with(":0");
  return has_line ? detail::concat(name, " (", line, ")") : std::string(name);
}

}  // namespace

const char* place_of_call(const char* function, const void* return_address) {
  struct entry {
    const char* function;
    const void* address;
    const char* text;
  };
  static constinit thread_local std::array<entry, 61> recent{};
  entry& found = recent[reinterpret_cast<std::uintptr_t>(return_address) % recent.size()];
  if (found.function != function || found.address != return_address) [[unlikely]] {
    found = {function, return_address, find_place({function, return_address})};
  }
  return found.text;
}

std::string with_source_lines(std::string_view text) {
  constexpr std::size_t none = std::string_view::npos;
  std::string result;
  for (;;) {
    const std::size_t start = text.find("[/");
    const std::size_t plus = text.find("+0x", start);
    const std::size_t end = text.find(']', plus);
    if (end == none) return result.append(text);
    const std::string found =
        look_up(text.substr(start + 1, plus - start - 1), text.substr(plus + 1, end - plus - 1));
    result.append(text.substr(0, found.empty() ? end + 1 : start)).append(found);
    text.remove_prefix(end + 1);
  }
}

}  // namespace coll::mpi
