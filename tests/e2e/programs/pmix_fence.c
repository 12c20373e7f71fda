// A bare PMIx client, for a glibc that is too old for any MPI library at hand.

#include <gnu/libc-version.h>
#include <pmix.h>
#include <stdio.h>

int main(void) {
  pmix_proc_t self;
  if (PMIx_Init(&self, NULL, 0) != PMIX_SUCCESS || PMIx_Fence(NULL, 0, NULL, 0) != PMIX_SUCCESS) return 1;
  printf("rank %u on glibc %s\n", self.rank, gnu_get_libc_version());
  return PMIx_Finalize(NULL, 0) != PMIX_SUCCESS;
}
