//===- Cores.cpp - How many threads are worth starting --------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Runtime/Cores.h"

#include "qkit/Runtime/Host.h"

#include <algorithm>
#include <climits>
#include <fstream>
#include <map>
#include <mutex>

using namespace qkit;

/// Returns the cores' worth of time that one group has, rounded up.
static long long readQuota(const std::string &folder) {
  // Version 2 says "max" where there is no limit, and version 1 says -1.
  long long quota = 0, period = 0;
  if (std::ifstream both(folder + "/cpu.max"); both) {
    both >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? (quota - 1) / period + 1 : LLONG_MAX;
}

/// Returns the least quota of this process's groups and their ancestors. In a
/// container, only the topmost of them may be visible.
static long long findLeastQuota(const std::string &root) {
  long long least = LLONG_MAX;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string number, controllers, path;
       std::getline(groups, number, ':') &&
       std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    std::string mount = root + "/sys/fs/cgroup";
    if (("," + controllers + ",").find(",cpu,") != std::string::npos)
      mount += "/cpu";
    else if (!controllers.empty())
      continue;
    path += '/';
    for (size_t end = path.find('/'); end != std::string::npos;
         end = path.find('/', end + 1))
      least = std::min(least, readQuota(mount + path.substr(0, end)));
  }
  return least;
}

unsigned qkit::countAvailableCores(const std::string &root) {
  return static_cast<unsigned>(
      std::min<long long>(countAllowedCores(), findLeastQuota(root)));
}

std::shared_ptr<ThreadPool> qkit::getSharedPool(unsigned threadCount) {
  static std::mutex mutex;
  static std::map<unsigned, std::weak_ptr<ThreadPool>> pools;
  std::scoped_lock lock(mutex);
  std::shared_ptr<ThreadPool> pool = pools[threadCount].lock();
  if (!pool || pool->isInherited())
    pools[threadCount] = pool = std::make_shared<ThreadPool>(threadCount);
  return pool;
}
