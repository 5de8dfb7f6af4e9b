#pragma once

#include <array>
#include <cerrno>
#include <cstdio>
#include <string>

#include "system.hpp"

namespace coll::detail {

/// Runs a program from the PATH, and returns what it prints on either stream. The shell takes
/// `last_word` as one word of text.
inline std::string output_of(std::string command, const std::string& last_word) {
  command += " '";
  for (const char letter : last_word) command += letter == '\'' ? "'\\''" : std::string(1, letter);
  command += "' 2>&1";
  std::FILE* const output = open_command(command);
  if (output == nullptr) return {};
  std::string text;
  for (std::array<char, 4096> block{}; std::feof(output) == 0 && std::ferror(output) == 0;) {
    text.append(block.data(), std::fread(block.data(), 1, block.size(), output));
    if (std::ferror(output) != 0 && errno == EINTR) std::clearerr(output);
  }
  ::pclose(output);
  return text;
}

}  // namespace coll::detail
