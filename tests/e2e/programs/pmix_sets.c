// Rank 0 of four prints what PMIx tells of process sets.

#include <pmix.h>
#include <stdio.h>

static int print_sets(pmix_proc_t process) {
  char* keys[] = {PMIX_QUERY_PSET_NAMES, NULL};
  pmix_query_t query = {.keys = keys};
  pmix_info_t* names = NULL;
  size_t count = 0;
  if (PMIx_Query_info(&query, 1, &names, &count) != PMIX_SUCCESS) return 1;
  puts(names->value.data.string);
  for (; process.rank < 4; ++process.rank) {
    pmix_value_t* set = NULL;
    if (PMIx_Get(&process, PMIX_PSET_NAME, NULL, 0, &set) != PMIX_SUCCESS) return 1;
    printf("%u is in '%s'\n", process.rank, set->data.string);
  }
  return 0;
}

int main(void) {
  pmix_proc_t self;
  if (PMIx_Init(&self, NULL, 0) != PMIX_SUCCESS || (self.rank == 0 && print_sets(self) != 0)) return 1;
  return PMIx_Finalize(NULL, 0);
}
