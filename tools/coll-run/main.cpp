// coll-run: starts the ranks of a job on this machine.

#include <getopt.h>

#include <array>
#include <cstdio>
#include <exception>
#include <optional>
#include <stdexcept>

#include <coll/version.hpp>
#include <detail/state/deadline.hpp>

#include "supervisor.hpp"

namespace coll_run {
namespace {

constexpr const char* usage = R"(usage: coll-run -n RANKS [options] PROGRAM [ARGUMENT...]

Starts RANKS copies of PROGRAM on this machine, as one coll job.

  -n, --ranks RANKS  how many
  -p, --prefix       start each line of output with its rank, as in "[2] "
      --pin          bind rank i to the i-th core that coll-run may use (on Linux only)
      --keep-going   let the others go on when a rank fails, as they can with shrink(); the exit
                     status is then that of the last rank to end
      --grace TIME   how long the ranks have to end after a signal, such as 30, 500ms or 5m
  -h, --help         print this
      --version      print the version

Rank 0 gets the standard input. The exit status is that of the first rank to fail (128 + N for
signal N); the others then have 2 seconds before SIGTERM, and 2 more (or the --grace) before
SIGKILL. After Ctrl-C or SIGTERM the ranks have as long as they need; a second one kills them.
)";

clock::duration parse_grace(const char* text) {
  const auto time = coll::detail::parse_duration(coll::detail::trim(text));
  if (time && time->count() >= 0) return coll::detail::to_ticks(*time);
  throw std::invalid_argument(
      concat("--grace is \"", text, "\", but must be a time such as 30, 500ms or 5m, or never"));
}

/// Empty if there is nothing left to do.
std::optional<request> parse(int argc, char** argv) {
  static constexpr std::array<option, 8> flags{{{"ranks", required_argument, nullptr, 'n'},
                                                {"prefix", no_argument, nullptr, 'p'},
                                                {"pin", no_argument, nullptr, 'P'},
                                                {"keep-going", no_argument, nullptr, 'K'},
                                                {"grace", required_argument, nullptr, 'G'},
                                                {"help", no_argument, nullptr, 'h'},
                                                {"version", no_argument, nullptr, 'V'},
                                                {}}};
  request job;
  for (int flag = 0; (flag = ::getopt_long(argc, argv, "+:n:ph", flags.data(), nullptr)) != -1;) {
    switch (flag) {
      case 'n':
        job.ranks = coll::detail::parse_integer<int>(coll::detail::trim(optarg)).value_or(0);
        if (job.ranks >= 1 && job.ranks <= 65536) break;
        throw std::invalid_argument(
            concat("-n is \"", optarg, "\", but must be a whole number from 1 to 65536"));
      case 'p': job.prefix = true; break;
      case 'P': job.pin = true; break;
      case 'K': job.keep_going = true; break;
      case 'G': job.grace = parse_grace(optarg); break;
      case 'h': std::fputs(usage, stdout); return std::nullopt;
      case 'V':
        std::printf("coll-run %d.%d.%d\n", COLL_VERSION_MAJOR, COLL_VERSION_MINOR,
                    COLL_VERSION_PATCH);
        return std::nullopt;
      case ':': throw std::invalid_argument(concat(argv[optind - 1], " needs a value"));
      default: throw std::invalid_argument(concat("unknown option ", argv[optind - 1]));
    }
  }
  if (job.ranks == 0) throw std::invalid_argument("say how many ranks to start, with -n");
  if (optind == argc) throw std::invalid_argument("name the program to run");
  job.command = argv + optind;
  return job;
}

/// The supervisor is a second process, so that it can clean up even after a SIGKILL for this one.
int launch(const request& job) {
  std::signal(SIGCHLD, SIG_DFL);
  std::signal(SIGINT, SIG_DFL);  // A shell starts its background commands with this ignored.
  signal_route signals;

  const pid_t child = checked(::fork(), "fork");
  if (child == 0) return signals.enter_supervisor() ? supervisor(job, signals).run() : 1;
  int status = 0;
  bool interrupted = false;
  while (::waitpid(child, &status, WNOHANG) == 0) {
    const int signal = signals.pass_on_next(child);
    interrupted |= signal == SIGINT;
    if (signal == SIGTSTP) take_default_action(SIGTSTP);
  }
  // A shell ends its own script on Ctrl-C only if the command died of it.
  if (interrupted) take_default_action(SIGINT);
  return exit_code(status);
}

}  // namespace
}  // namespace coll_run

int main(int argc, char** argv) {
  try {
    const std::optional<coll_run::request> job = coll_run::parse(argc, argv);
    return job ? coll_run::launch(*job) : 0;
  } catch (const std::invalid_argument& mistake) {
    std::fprintf(stderr, "coll-run: %s (see coll-run --help)\n", mistake.what());
    return 2;
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "coll-run: %s\n", failure.what());
    return 1;
  }
}
