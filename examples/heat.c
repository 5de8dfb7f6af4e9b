// The C interface: heat spreads along a rod, of which each rank has a piece.
//
//   cc heat.c $(pkg-config --cflags --libs coll-c) -o heat && coll-run -n 4 ./heat

#include <stdio.h>
#include <stdlib.h>

#include <coll/coll.h>

enum { cells = 64, steps = 500 };

static void check(int status) {
  if (status == COLL_SUCCESS) return;
  fprintf(stderr, "%s\n", coll_error_message());
  exit(1);
}

// Updates the cells from `first` to `last`, both included.
static void diffuse(const double* now, double* next, size_t first, size_t last) {
  for (size_t i = first; i <= last; ++i) next[i] = (now[i - 1] + 2 * now[i] + now[i + 1]) / 4;
}

// The same rod on one rank. Its left end is held at 100 degrees, and its right end at 0.
static int agrees_with_serial_run(const double* rod, size_t length) {
  double* const now = calloc(2 * (length + 2), sizeof(double));
  if (now == NULL) return 0;
  double* const next = now + length + 2;
  now[0] = 100;
  for (int step = 0; step < steps; ++step) {
    diffuse(now, next, 1, length);
    for (size_t i = 1; i <= length; ++i) now[i] = next[i];
  }
  int agrees = 1;
  for (size_t i = 0; i < length; ++i) agrees = agrees && rod[i] == now[i + 1];
  free(now);
  return agrees;
}

int main(void) {
  coll_comm* comm = NULL;
  check(coll_connect(NULL, &comm));
  const int rank = coll_rank(comm);
  const int size = coll_size(comm);
  const int left = rank > 0 ? rank - 1 : COLL_NO_RANK;
  const int right = rank + 1 < size ? rank + 1 : COLL_NO_RANK;

  // The first and the last cell are copies of the neighbours', or the ends of the rod.
  double now[cells + 2] = {rank == 0 ? 100 : 0};
  double next[cells + 2];
  for (int step = 0; step < steps; ++step) {
    coll_request* halos[2];
    check(coll_send_recv(comm, &now[1], 1, left, &now[cells + 1], 1, right, COLL_FLOAT64, 0,
                         &halos[0]));
    check(
        coll_send_recv(comm, &now[cells], 1, right, &now[0], 1, left, COLL_FLOAT64, 1, &halos[1]));
    diffuse(now, next, 2, cells - 1);  // While the halos travel.
    check(coll_wait_all(halos, 2));
    diffuse(now, next, 1, 1);
    diffuse(now, next, cells, cells);
    for (int i = 1; i <= cells; ++i) now[i] = next[i];
  }

  double heat = 0;
  for (int i = 1; i <= cells; ++i) heat += now[i];
  check(coll_all_reduce(comm, &heat, &heat, 1, COLL_FLOAT64, COLL_SUM, NULL));

  // If this is NULL on the root, every rank gets an error that says so.
  const size_t length = (size_t)size * cells;
  double* const rod = rank == 0 ? malloc(length * sizeof(double)) : NULL;
  check(coll_gather(comm, &now[1], rod, cells, COLL_FLOAT64, 0, NULL));
  const int is_right = rod == NULL || agrees_with_serial_run(rod, length);
  if (rank == 0) printf("heat %.3f, which is %s\n", heat, is_right ? "right" : "wrong");
  free(rod);

  check(coll_close(comm));
  coll_destroy(comm);
  return is_right ? 0 : 1;
}
