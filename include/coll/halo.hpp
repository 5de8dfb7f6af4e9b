#pragma once

/// @file
/// Halo exchange: fills an array's ghost cells from the neighbouring ranks.

#include <array>
#include <concepts>
#include <cstddef>
#include <memory>
#include <source_location>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "../detail/halo/exchange.hpp"
#include "../detail/halo/given_extents.hpp"
#include "../detail/halo/grid_faces.hpp"
#include "communicator.hpp"
#include "halo_faces.hpp"

namespace coll {

/// An exchange of an array's faces with neighbouring ranks, which is set up once and repeated.
///
/// It does the work of `MPI_Neighbor_alltoallw_init` with subarray datatypes. The array is in host
/// memory, in row-major order. A halo holds no array, and serves any that has its extents.
///
/// @code{.cpp}
/// coll::halo<double> halo(comm, {34, 34, 34}, {.ranks = {2, 2, 2}, .ghosts = {1, 1, 1}});
/// std::vector<double> cells(34 * 34 * 34);
/// halo.exchange(cells);
/// @endcode
///
/// Its messages never match the program's own, or those of another halo. An exchange involves only
/// the neighbours, and is not one of the communicator's collectives. An error in one fails the
/// communicator, and an error on the communicator, or closing it, fails the halo.
///
/// A halo can be moved but not copied, and serves one thread at a time. Its destructor is not
/// collective. If an exchange has been started, it waits for the messages as a `coll::request`
/// does, and leaves the array alone.
///
/// @tparam T           The element type; see `coll::is_element`.
/// @tparam Dimensions  How many indices the array has.
template <class T, std::size_t Dimensions = 3>
class halo {
  static_assert(Dimensions > 0, "coll: a halo's array needs at least one dimension");

 public:
  /// Sets up the exchange for a Cartesian grid of ranks. It is collective.
  ///
  /// @param on       `comm`, or `comm.within(deadline)`. The deadline also holds for each message
  ///                 of every exchange.
  /// @param extents  The length of this rank's array along each dimension, with its ghost cells:
  ///                 integers of any type, in braces or a `std::array`. Neighbours' blocks may
  ///                 differ in length only along the dimension between them.
  /// @param grid     How the ranks are laid out, and how deep the ghost cells are.
  /// @param where    The caller's file and line, for error messages. Leave it out.
  /// @throws coll::error  `errc::invalid_argument` if the grid does not suit the array or the
  ///     number of ranks; otherwise as the other constructor.
  template <detail::execution_place On>
  halo(On&& on, const detail::given_extents<Dimensions>& extents, const halo_grid<Dimensions>& grid,
       std::source_location where = std::source_location::current())
      : halo(on, extents, faces_on(on, extents, grid, where), where) {}

  /// Sets up the exchange for any list of faces. It is collective.
  ///
  /// @param on       `comm`, or `comm.within(deadline)`. The deadline also holds for each message
  ///                 of every exchange.
  /// @param extents  The length of this rank's array along each dimension, with its ghost cells:
  ///                 integers of any type, in braces or a `std::array`.
  /// @param faces    A vector, array or span of `coll::halo_face`, which may be empty. The parts
  ///                 that this rank receives must not overlap one another. Those that it sends may
  ///                 overlap any.
  /// @param where    The caller's file and line, for error messages. Leave it out.
  /// @throws coll::error  `errc::invalid_argument` if an extent is negative, or a face lies outside
  ///     the array, names a rank that does not exist, or receives where another does;
  ///     `errc::mismatch` if two ranks' faces or element types differ; or if a rank is lost, or the
  ///     deadline passes.
  template <detail::execution_place On, class Faces>
    requires std::convertible_to<const Faces&, std::span<const halo_face<Dimensions>>>
  halo(On&& on, const detail::given_extents<Dimensions>& extents, const Faces& faces,
       std::source_location where = std::source_location::current()) {
    if constexpr (can_set_up<decltype(detail::access::executor(on))>()) {
      const auto executor = detail::access::executor(on).blocking();
      refuse_if(executor.engine(), extents.fault(), where);
      state_ = std::make_unique<exchange_state>(executor, extents.values(), faces, where);
    }
  }

  /// Sends this rank's faces of `array`, and overwrites the parts that it receives.
  ///
  /// Every face is read before any is written. It blocks, and allocates nothing in steady state.
  /// Each neighbour must make one `exchange` or one `start` for it.
  ///
  /// @param array  A contiguous range of `T`, with as many elements as the extents' product.
  /// @param where  The caller's file and line, for error messages. Leave it out.
  /// @throws coll::error  If `array` has another size, an exchange has been started and not waited
  ///     for, a rank is lost, or the deadline passes. `array` is then unchanged.
  template <detail::buffer Array>
  void exchange(Array&& array, std::source_location where = std::source_location::current()) {
    state().run(describe<Array>(array), where);
  }

  /// Begins the same exchange, which goes on in the background until `wait`.
  ///
  /// It copies the faces that it sends before it returns, and only `wait` writes those that it
  /// receives. In between, the program may read and write all of `array`, but must not free it.
  ///
  /// @param array  As for `exchange`.
  /// @param where  The caller's file and line, for error messages. Leave it out.
  /// @throws coll::error  If `array` has another size, an exchange has been started and not waited
  ///     for, or the communicator has failed.
  template <detail::buffer Array>
  void start(Array&& array, std::source_location where = std::source_location::current()) {
    state().start(describe<Array>(array), where);
  }

  /// Finishes the exchange that `start` began, and writes what it received into that array. It does
  /// nothing if there is none.
  ///
  /// @throws coll::error  If a rank is lost or the deadline passes. The array is then unchanged.
  void wait() { state().wait(); }

 private:
  using exchange_state = detail::halo_exchange<T, Dimensions>;

  template <class Executor>
  static consteval bool can_set_up() {
    constexpr bool blocks = !Executor::on_device && !Executor::defers;
    static_assert(blocks,
                  "coll: a halo is set up by a blocking call on the host; to exchange in the "
                  "background, call its start() and wait()");
    return blocks && detail::check_element<detail::deduced, T>();
  }

  static void refuse_if(detail::host_engine& engine, const std::string& fault,
                        std::source_location where) {
    if (!fault.empty()) detail::refuse_halo<T>(engine, errc::invalid_argument, fault, where);
  }

  template <class On>
  static std::vector<halo_face<Dimensions>> faces_on(
      On& on, const detail::given_extents<Dimensions>& extents, const halo_grid<Dimensions>& grid,
      std::source_location where) {
    if constexpr (can_set_up<decltype(detail::access::executor(on))>()) {
      detail::host_engine& engine = detail::access::executor(on).engine();
      refuse_if(engine, extents.fault(), where);
      refuse_if(engine, detail::fault_in_grid(grid, extents.values(), engine.size()), where);
      return detail::faces_of(grid, extents.values(), engine.rank());
    } else {
      return {};
    }
  }

  [[nodiscard]] exchange_state& state() const {
    if (!state_) throw error(errc::invalid_argument, {}, "coll: this halo has been moved from");
    return *state_;
  }

  template <class Array>
  detail::arguments::side describe(std::remove_reference_t<Array>& array) const {
    using executor = detail::host_executor<>;
    detail::arguments::side side;
    if constexpr (detail::check_reachable<executor, Array>()) {
      static_assert(std::same_as<detail::element_of<Array>, T>,
                    "coll: the array's element type must be that of the halo");
      if constexpr (detail::check_output<executor, Array>())
        detail::describe_side(state().executor(), array, side);
    }
    return side;
  }

  std::unique_ptr<exchange_state> state_;
};

}  // namespace coll
