#include "device/conformance.h"
#include "device/cuda/open.h"

// On the stand-in in device_test, and on a GPU in device_gpu_test.
namespace spillway {
namespace {

DeviceUnderTest card(std::string name, bool reference) {
  return {std::move(name), [=] { return cuda::open(reference); }, !reference, false};
}

INSTANTIATE_TEST_SUITE_P(Gpu, Conformance,
                         testing::Values(card("Cuda", false), card("CudaReference", true)),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace spillway
