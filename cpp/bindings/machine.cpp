#include <string>

#include "bindings/binding.hpp"
#include "petkin/support/parallel.hpp"

namespace petkin::bindings {
namespace {

/// The builds of the core that this processor can run, slowest first.
std::vector<std::string> supported_builds() {
  std::vector<std::string> builds{"generic"};
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return builds;
  builds.emplace_back("avx2");
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) {
    builds.emplace_back("avx512");
  }
#endif
  return builds;
}

const Subject kMachine([](py::module_& module) {
  module.def("supported_builds", supported_builds);
  module.def("default_threads", [] { return thread_count({}); });
});

}  // namespace
}  // namespace petkin::bindings
