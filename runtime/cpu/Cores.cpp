// The cores that this process may use, and how many threads to run on them.
//
// Linux keeps an affinity mask only for each thread. An OpenMP runtime that
// binds its threads narrows that of the main thread to one place as it loads,
// and then it alone knows what the process was given.

#include "runtime/cpu/Cores.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <filesystem>
#include <fstream>
#include <link.h>
#include <thread>
#include <vector>

using namespace frit::runtime;

constexpr unsigned kMaxThreads = 1024;

unsigned ThreadPlan::count(size_t wanted) const {
  return wanted == 0 ? usual : std::clamp<size_t>(wanted, least, most);
}

/// The paths of those of GNU, LLVM and Intel that are loaded.
static std::vector<std::string> listOpenMPRuntimes() {
  std::vector<std::string> paths;
  auto visit = [](dl_phdr_info *library, size_t, void *found) {
    std::string name = std::filesystem::path(library->dlpi_name).filename();
    for (const char *prefix : {"libgomp", "libomp", "libiomp"})
      if (name.starts_with(prefix))
        static_cast<decltype(paths) *>(found)->emplace_back(library->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(visit, &paths);
  return paths;
}

static void addPlaces(void *openMP, cpu_set_t &cores) {
  auto countPlaces =
      reinterpret_cast<int (*)()>(dlsym(openMP, "omp_get_num_places"));
  auto countCores =
      reinterpret_cast<int (*)(int)>(dlsym(openMP, "omp_get_place_num_procs"));
  auto listCores = reinterpret_cast<void (*)(int, int *)>(
      dlsym(openMP, "omp_get_place_proc_ids"));
  if (!countPlaces || !countCores || !listCores)
    return;
  for (int place = 0; place < countPlaces(); ++place) {
    std::vector<int> listed(countCores(place));
    listCores(place, listed.data());
    for (int core : listed)
      CPU_SET(core, &cores);
  }
}

/// The calling thread's affinity mask, and the places of OpenMP's threads.
static cpu_set_t findCores() {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  if (sched_getaffinity(0, sizeof(cores), &cores) != 0)
    return cores;
  // Asking may start a runtime, so only one that is told to bind is asked.
  constexpr const char *kBindings[] = {"OMP_PROC_BIND", "OMP_PLACES",
                                       "GOMP_CPU_AFFINITY", "KMP_AFFINITY"};
  if (std::ranges::none_of(kBindings, std::getenv))
    return cores;
  for (const std::string &path : listOpenMPRuntimes())
    if (void *openMP = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
      addPlaces(openMP, cores);
      dlclose(openMP);
    }
  return cores;
}

/// The number of `cores`, capped by the container's CPU quota.
static unsigned countUsable(const cpu_set_t &cores) {
  int64_t count = CPU_COUNT(&cores);
  if (count == 0)
    count = std::thread::hardware_concurrency();
  int64_t quota = 0, period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  if (quota > 0 && period > 0)
    count = std::min(count, (quota + period - 1) / period);
  return std::clamp<int64_t>(count, 1, kMaxThreads);
}

static Status readFixedCount(const char *text, unsigned &threads) {
  const char *end = text + std::strlen(text);
  auto [rest, failure] = std::from_chars(text, end, threads);
  if (failure != std::errc() || rest != end || threads < 1 ||
      threads > kMaxThreads)
    return error(FRIT_INVALID_ARGUMENT,
                 "FRIT_NUM_THREADS: expected a number from 1 to ", kMaxThreads,
                 ", found '", text, "'");
  return {};
}

Status frit::runtime::planThreads(ThreadPlan &plan) {
  plan.cores = findCores();
  if (const char *text = std::getenv("FRIT_NUM_THREADS"); text && *text) {
    FRIT_TRY(readFixedCount(text, plan.most));
    plan.least = plan.usual = plan.most;
    return {};
  }
  plan.least = 1;
  plan.usual = plan.most = countUsable(plan.cores);
  // Of a list, the first number is for the outermost level. Like an OpenMP
  // runtime, Frit runs on if the value is not a number.
  if (const char *text = std::getenv("OMP_NUM_THREADS"))
    plan.usual = plan.count(std::strtoul(text, nullptr, 10));
  return {};
}
