#pragma once

#include <dirent.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "../../base/immovable.hpp"
#include "../../base/parsing.hpp"
#include "../../base/text.hpp"
#include "../descriptor.hpp"
#include "../process.hpp"
#include "../socket_address.hpp"
#include "extensions.hpp"

// The names of local sockets. In POSIX each is a file, which outlives a process that is killed.
//
// They are in a folder that only this user may enter. A socket's file is named "PID-TOKEN", so that
// any process can tell when its owner has died, and each removes such files as it adds or removes
// its own. A name that ranks have agreed on is a symbolic link to such a file.
namespace coll::detail {

/// Not in $TMPDIR, which may differ between ranks, and on macOS takes half of a socket's 104 bytes.
inline std::string socket_folder() { return concat("/tmp/coll-", user_id()); }

/// 0 if it is this user's alone, ENOENT if it is missing, and otherwise EACCES.
inline int socket_folder_status() {
  struct stat status{};
  if (::lstat(socket_folder().c_str(), &status) != 0) return errno == ENOENT ? ENOENT : EACCES;
  const bool is_private =
      S_ISDIR(status.st_mode) && status.st_uid == user_id() && (status.st_mode & 077) == 0;
  return is_private ? 0 : EACCES;
}

inline address address_of_path(const std::string& path) {
  sockaddr_un where{};
  where.sun_family = AF_UNIX;
  if (path.size() >= sizeof where.sun_path) throw_system_error(ENAMETOOLONG, path);
  path.copy(where.sun_path, path.size());
  return {&where, offsetof(sockaddr_un, sun_path) + path.size() + 1};
}

inline std::string path_of(const address& where) {
  const std::string bytes = where.bytes();
  const std::size_t start = smaller(bytes.size(), offsetof(sockaddr_un, sun_path));
  return bytes.substr(start, bytes.find('\0', start) - start);
}

inline address local_address(const std::string& name) {
  return address_of_path(concat(socket_folder(), "/", name));
}

/// One that nothing else has.
inline address new_local_address() {
  return local_address(concat(process_id(), "-", random_token()));
}

/// The process that a path names; 0 if it is an agreed name.
inline int owner_in_path(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return parse_integer<int>(name.substr(0, name.find('-'))).value_or(0);
}

/// Where a symbolic link leads; or `path` itself if it is no link.
inline std::string follow_link(const std::string& path) {
  std::array<char, sizeof(sockaddr_un)> target{};
  return ::readlink(path.c_str(), target.data(), target.size() - 1) > 0 ? target.data() : path;
}

inline bool has_owner_died(const std::string& path) {
  const int owner = owner_in_path(path);
  return owner > 0 && ::kill(owner, 0) != 0 && errno == ESRCH;
}

inline bool refuses_connections(const std::string& path) {
  const descriptor probe = adopt_socket(::socket(AF_UNIX, SOCK_STREAM, 0));
  const address where = address_of_path(path);
  return probe && ::connect(probe.get(), where.data(), where.size()) != 0 &&
         (errno == ECONNREFUSED || errno == ENOENT);
}

/// Removes the files of processes that have died, the file `own` with its links, and the folder if
/// that leaves it empty.
inline void remove_socket_files(const std::string& own = {}) {
  const std::string folder = socket_folder();
  if (socket_folder_status() != 0) return;
  if (DIR* const all = ::opendir(folder.c_str())) {
    const scope_exit close([all] { ::closedir(all); });
    while (const dirent* const entry = ::readdir(all)) {  // NOLINT(concurrency-mt-unsafe)
      const std::string path = concat(folder, "/", entry->d_name);
      if (path.size() >= sizeof(sockaddr_un::sun_path)) continue;
      const std::string file = owner_in_path(path) != 0 ? path : follow_link(path);
      // A container that shares /tmp may have other process ids, so the socket is asked as well.
      if (file == own || (has_owner_died(file) && refuses_connections(path)))
        ::unlink(path.c_str());
    }
  }
  if (!own.empty()) ::unlink(own.c_str());  // There may have been no descriptor for the folder.
  ::rmdir(folder.c_str());
}

/// Removes a listening socket's file. It does nothing for other addresses, or in a forked child.
class local_name_owner : immovable {
 public:
  explicit local_name_owner(const address& bound)
      : path_(bound.is_local() ? path_of(bound) : std::string()) {}
  ~local_name_owner() { remove(); }

  /// Call it before the socket is closed, since an agreed name is then free for others to take.
  void remove() noexcept try {
    if (owner_in_path(path_) == process_id()) remove_socket_files(std::exchange(path_, {}));
  } catch (const std::exception&) {
    return;  // There was no memory. The file goes once this process has ended.
  }

  void release() { path_.clear(); }

 private:
  std::string path_;
};

inline void bind_in_socket_folder(const descriptor& socket, const address& where) {
  // Another process may remove the folder at any time while it is empty.
  for (int failure = ENOENT, tries = 0; failure != 0; ++tries) {
    if (failure != ENOENT || tries == 1000)
      throw_system_error(failure, "making a socket in " + socket_folder());
    failure = ::mkdir(socket_folder().c_str(), 0700) == 0 || errno == EEXIST ? 0 : errno;
    if (failure == 0) failure = socket_folder_status();
    if (failure == 0 && ::bind(socket.get(), where.data(), where.size()) != 0) failure = errno;
  }
}

inline descriptor listen_on_local(descriptor socket, const address& where) {
  const std::string name = path_of(where);
  const address own = owner_in_path(name) != 0 ? where : new_local_address();
  remove_socket_files();
  bind_in_socket_folder(socket, own);
  local_name_owner until_listening(own);
  checked(::listen(socket.get(), SOMAXCONN), "listen");
  if (const std::string file = path_of(own);
      file != name && ::symlink(file.c_str(), name.c_str()) != 0) {
    if (errno != EEXIST) throw_system_error(errno, "symlink");
    if (!refuses_connections(name)) throw_system_error(EADDRINUSE, "bind");
    ::unlink(name.c_str());
    if (::symlink(file.c_str(), name.c_str()) != 0) throw_system_error(EADDRINUSE, "bind");
  }
  until_listening.release();
  return socket;
}

/// Returns 0 or the error, which is EAGAIN if the listener's queue is full.
inline int connect_to_local(const descriptor& socket, const address& to) {
  int failure = socket_folder_status();
  if (failure == 0 && ::connect(socket.get(), to.data(), to.size()) != 0) failure = errno;
  // macOS refuses a caller when the queue is full, but an owner removes its file before it closes.
  if (failure == ECONNREFUSED && !has_owner_died(follow_link(path_of(to)))) return EAGAIN;
  return failure == ENOENT ? ECONNREFUSED : failure;
}

/// No other user can reach a socket in the folder, or make one there.
inline bool leads_to_own_user(int /*socket*/) { return socket_folder_status() == 0; }

}  // namespace coll::detail
