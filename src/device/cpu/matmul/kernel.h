#pragma once

#include <cstddef>
#include <cstdint>

#include "device/cpu/matmul/inputs.h"
#include "device/rows.h"
#include "formats/matrix.h"

namespace spillway::cpu {

inline constexpr size_t kMaxTaskTokens = 144;
// A task's rows are a multiple of this, which is a whole number of vectors' rows on every target.
// A task of one token may have half as many.
inline constexpr size_t kTaskRowUnit = 32;

// Rows [first_row, end_row) of a matrix, times some tokens.
struct MatmulTask {
  const Matrix* weights;
  size_t first_row;
  size_t end_row;
  const uint8_t* const* inputs;  // of each token, in the kernel's form
  Rows out;                      // [tokens, all the matrix's rows]
};

struct MatmulKernel {
  InputForm form;
  void (*multiply)(const MatmulTask&);
};

struct MatmulKernels {
  MatmulKernel plain;
  MatmulKernel extended;  // for an instruction set with its extension
  MatmulKernel precise;   // rounds activations least
};

// Takes any format and leaves activations in F32. Slow.
MatmulKernel reference_kernel();

// This machine's kernels for a format.
template <typename Format>
MatmulKernels kernels_for(Format /*format*/) {
  return {reference_kernel(), reference_kernel(), reference_kernel()};
}

// The tuned ones, each in the file of its format's name.
MatmulKernels kernels_for(formats::F32 format);
MatmulKernels kernels_for(formats::F16 format);
MatmulKernels kernels_for(formats::Bf16 format);
MatmulKernels kernels_for(formats::Fp8 format);
MatmulKernels kernels_for(formats::Nvfp4 format);
MatmulKernels kernels_for(formats::GgmlNvfp4 format);
MatmulKernels kernels_for(formats::Fp4 format);
MatmulKernels kernels_for(formats::Mxfp4 format);
MatmulKernels kernels_for(formats::Int4 format);
MatmulKernels kernels_for(formats::Int8 format);
MatmulKernels kernels_for(formats::Q10 format);
MatmulKernels kernels_for(formats::Q20 format);
MatmulKernels kernels_for(formats::Q40 format);
MatmulKernels kernels_for(formats::Q41 format);
MatmulKernels kernels_for(formats::Q50 format);
MatmulKernels kernels_for(formats::Q51 format);
MatmulKernels kernels_for(formats::Q80 format);
MatmulKernels kernels_for(formats::Q2K format);
MatmulKernels kernels_for(formats::Q3K format);
MatmulKernels kernels_for(formats::Q4K format);
MatmulKernels kernels_for(formats::Q5K format);
MatmulKernels kernels_for(formats::Q6K format);
MatmulKernels kernels_for(formats::Iq1S format);
MatmulKernels kernels_for(formats::Iq1M format);
MatmulKernels kernels_for(formats::Iq2Xxs format);
MatmulKernels kernels_for(formats::Iq2Xs format);
MatmulKernels kernels_for(formats::Iq2S format);
MatmulKernels kernels_for(formats::Iq3Xxs format);
MatmulKernels kernels_for(formats::Iq3S format);
MatmulKernels kernels_for(formats::Iq4Nl format);
MatmulKernels kernels_for(formats::Iq4Xs format);
MatmulKernels kernels_for(formats::Tq10 format);
MatmulKernels kernels_for(formats::Tq20 format);

}  // namespace spillway::cpu
