#pragma once

// Takes the place of the file of this name under src/.
namespace spillway::cuda {

void* find_in_nvml(const char* function);

}  // namespace spillway::cuda
