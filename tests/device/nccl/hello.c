/* A user's program, built by package.sh. With no GPU to be seen, it must be told so. */

#include <nccl.h>
#include <stdio.h>

int main(void) {
  ncclUniqueId id;
  ncclComm_t comm = NULL;
  if (ncclGetUniqueId(&id) != ncclSuccess) return 1;
  const ncclResult_t result = ncclCommInitRank(&comm, 1, id, 0);
  printf("result %d: %s\n", result, ncclGetLastError(NULL));
  return 0;
}
