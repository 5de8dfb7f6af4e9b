#!/usr/bin/env bash
# usage: posix-only.sh COMPILER
# With COLL_PORTABLE_POSIX, detail/os and coll-run call only what macOS has too, and read nothing of
# /proc or /sys. layers.sh shows that the rest of the library calls the system only through them.
source "$(dirname "$0")/../support/common.sh"
cd "$(dirname "$0")/../.."
compiler=$1

# By POSIX.1-2024. glibc gives errno another name.
allowed=(
  __errno_location _exit accept bind close closedir connect dlopen dlsym dladdr dup2 execvp fcntl
  fegetenv feof ferror fesetenv fileno fork fprintf fputs fread fwrite freeaddrinfo fstat ftruncate clearerr
  gai_strerror getaddrinfo getentropy geteuid gethostname getnameinfo getpeername getpgid getpgrp
  getpid getrlimit getsockname getsockopt grantpt 'hton[ls]' inet_pton isatty kill listen lseek lstat mkdir
  mmap munmap nanosleep ntohl ntohs open opendir pclose pipe poll popen posix_openpt pread printf
  'pthread_(atfork|attr_(destroy|init|setstacksize)|create|join|mutex_(un)?lock|self|sigmask)'
  ptsname pwrite raise read readdir readlink recv recvmsg rmdir sched_yield send sendmsg setenv setpgid
  setsockopt shm_open shm_unlink 'sig(action|addset|delset|emptyset|fillset|ismember|nal|procmask)'
  snprintf socket socketpair stat stderr stdout 'str(cmp|error|len|signal|tod)' symlink sysconf
  'tc(getattr|getpgrp|setattr)' unlink unlockpt waitpid write 'mem(chr|cmp|cpy|move|set)' optarg optind
  # Beyond POSIX, but on macOS too.
  getifaddrs freeifaddrs getopt_long ioctl pthread_setname_np
  # The C++ runtime's own choices.
  '_Z.*' '__cxa_.*' '_Unwind_.*' __gxx_personality_v0 __dso_handle __stack_chk_fail
  '__(popcountdi2|udivti3|umodti3|cpu_model)' _GLOBAL_OFFSET_TABLE_
)

# Templates are compiled only if they are used.
{
  printf '#include <%s>\n' include/detail/os/*.hpp tools/coll-run/main.cpp
  echo 'template class coll::detail::mapping_table<>;'
  echo 'void use() { coll::detail::for_each_interface([](auto, auto) {}); }'
} >"$scratch/all.cpp"
keep_unused=(-fkeep-inline-functions)
[[ $("$compiler" --version) != *clang* ]] || keep_unused=(-femit-all-decls)

# Prints what is not allowed in a build with these flags.
beyond_posix() {
  "$compiler" -std=c++20 -I. -Iinclude "${keep_unused[@]}" -ffunction-sections "$@" -c "$scratch/all.cpp" -o "$scratch/all.o"
  # Only in coll's own functions: the standard library's were kept too, and a Mac has another.
  objdump --reloc "$scratch/all.o" |
    awk '/^RELOCATION/ { own = /\[\.text\.(main|.*coll)/ } own && / R_/ { sub(/[-+]0x.*/, "", $3); print $3 }' |
    sort -u | grep -xFf <(nm --undefined-only --just-symbols "$scratch/all.o") |
    grep -vxE -f <(printf '%s\n' "${allowed[@]}") || true
  strings "$scratch/all.o" | grep -E '^/(proc|sys)(/|$)' || true
}

beyond_posix -DCOLL_PORTABLE_POSIX >"$scratch/found"
[[ ! -s $scratch/found ]] || fail "not POSIX: $(<"$scratch/found")"

beyond_posix >"$scratch/found"
for each in memfd_create syscall eventfd accept4 ppoll sched_getaffinity prctl signalfd /proc/self/fd; do
  grep -qx "$each" "$scratch/found" || fail "not reported of the Linux build: $each"
done
