// Options, and meeting the other ranks.

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include <coll/connect.hpp>
#include <coll/version.hpp>
#include <detail/base/parsing.hpp>

#include "handles.hpp"

struct coll_options {
  coll::options given;
};

namespace coll::c_interface {
namespace {

template <class Value>
using option_field = std::pair<std::string_view, Value options::*>;

constexpr std::array<option_field<std::optional<int>>, 2> number_fields{
    {{"rank", &options::rank}, {"size", &options::size}}};

constexpr std::array<option_field<std::optional<detail::seconds>>, 3> time_fields{
    {{"timeout", &options::timeout},
     {"connect_timeout", &options::connect_timeout},
     {"silence_timeout", &options::silence_timeout}}};

constexpr std::array<option_field<std::string>, 8> text_fields{{{"root", &options::root},
                                                                {"token", &options::token},
                                                                {"transport", &options::transport},
                                                                {"interface", &options::interface},
                                                                {"tuning", &options::tuning},
                                                                {"trace", &options::trace},
                                                                {"log", &options::log},
                                                                {"topology", &options::topology}}};

void set_option(options& given, std::string_view name, std::string_view value) {
  const auto checked = [&](auto parsed, std::string_view allowed) {
    if (parsed || value.empty()) return parsed;
    reject("coll_options_set",
           detail::concat("\"", value, "\" for ", name, ", which must be ", allowed));
  };
  std::string known;
  const auto set_among = [&](const auto& fields, const auto& read) {
    for (const auto& [each, member] : fields) {
      known += detail::concat(known.empty() ? "" : ", ", each);
      if (each != name) continue;
      given.*member = read();
      return true;
    }
    return false;
  };
  const auto as_number = [&] {
    return checked(detail::parse_integer<int>(value), "a whole number");
  };
  const auto as_time = [&] {
    return checked(detail::parse_duration(value),
                   "a time such as 90, 90s, 500ms, 30m or 2h, or never");
  };
  if (set_among(number_fields, as_number) || set_among(time_fields, as_time) ||
      set_among(text_fields, [&] { return value; }))
    return;
  reject("coll_options_set", detail::concat("the name \"", name, "\"; the options are ", known));
}

/// `join(transport, options)` makes the communicator.
template <class Join>
int connect_by(const char* function, const coll_options* given, coll_comm** comm,
               const Join& join) noexcept {
  return guarded([&] {
    require_given(function, comm, "result");
    *comm = nullptr;
    *comm = std::make_unique<coll_comm>(join(detail::transport_kind::of<net::automatic>(),
                                             given ? given->given : options{}))
                .release();
  });
}

}  // namespace

extern "C" {

const char* coll_version() {
  static constexpr detail::spelling text(std::size_t{COLL_VERSION_MAJOR}, ".",
                                         std::size_t{COLL_VERSION_MINOR}, ".",
                                         std::size_t{COLL_VERSION_PATCH});
  return text.view().data();  // NOLINT(bugprone-suspicious-stringview-data-usage): zeros follow.
}

int coll_options_create(coll_options** options) {
  return guarded([&] {
    require_given("coll_options_create", options, "result");
    *options = nullptr;
    *options = new coll_options;
  });
}

int coll_options_set(coll_options* options, const char* name, const char* value) {
  return guarded([&] {
    require_given("coll_options_set", options, "options");
    require_given("coll_options_set", name, "name");
    require_given("coll_options_set", value, "value");
    const std::string trimmed(detail::trim(value));
    set_option(options->given, name, trimmed);
  });
}

void coll_options_free(coll_options* options) { delete options; }

int coll_connect(const coll_options* options, coll_comm** comm) {
  return connect_by(__func__, options, comm, [](const auto& transport, const auto& given) {
    return detail::join_job(transport, given);
  });
}

int coll_connect_through(int rank, int size, coll_all_gather_function all_gather, void* context,
                         const coll_options* options, coll_comm** comm) {
  const auto exchange = [&](std::span<const std::byte> mine, std::span<std::byte> all) {
    const int result = all_gather(mine.data(), all.data(), mine.size(), context);
    if (result != 0) throw std::runtime_error(detail::concat("the all-gather returned ", result));
  };
  return connect_by(__func__, options, comm, [&](const auto& transport, const auto& given) {
    require_given("coll_connect_through", all_gather, "all-gather");
    detail::all_gather_channel<> channel(size, exchange);
    return detail::join_job_through(transport, given, channel, {rank, size, "the application"});
  });
}

}  // extern "C"
}  // namespace coll::c_interface
