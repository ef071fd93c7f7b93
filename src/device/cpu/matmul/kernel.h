#pragma once

#include <cstddef>
#include <cstdint>

#include "device/cpu/matmul/inputs.h"
#include "device/rows.h"
#include "formats/matrix.h"

namespace spillway::cpu {

inline constexpr size_t kMaxTaskTokens = 128;
// Tasks start at multiples of this, which is a whole number of vectors' rows on every target.
inline constexpr size_t kTaskRowUnit = 32;

// Rows [first_row, end_row) of a matrix, times some tokens.
struct MatmulTask {
  const Matrix* weights;
  size_t first_row;
  size_t end_row;
  const uint8_t* inputs;  // one token after another, in the kernel's form
  size_t input_stride;
  Rows out;  // [tokens, all the matrix's rows]
};

struct MatmulKernel {
  InputForm form;
  void (*multiply)(const MatmulTask&);
};

// Takes any format and leaves activations in F32. Slow.
MatmulKernel reference_kernel();

// This machine's best kernel for a format.
template <typename Format>
MatmulKernel kernel_for(Format /*format*/) {
  return reference_kernel();
}

// The tuned ones, each in the file of its format's name.
MatmulKernel kernel_for(formats::F32 format);
MatmulKernel kernel_for(formats::F16 format);
MatmulKernel kernel_for(formats::Bf16 format);
MatmulKernel kernel_for(formats::Fp8 format);
MatmulKernel kernel_for(formats::Nvfp4 format);
MatmulKernel kernel_for(formats::GgmlNvfp4 format);
MatmulKernel kernel_for(formats::Fp4 format);
MatmulKernel kernel_for(formats::Mxfp4 format);
MatmulKernel kernel_for(formats::Int4 format);
MatmulKernel kernel_for(formats::Int8 format);
MatmulKernel kernel_for(formats::Q10 format);
MatmulKernel kernel_for(formats::Q20 format);
MatmulKernel kernel_for(formats::Q40 format);
MatmulKernel kernel_for(formats::Q41 format);
MatmulKernel kernel_for(formats::Q50 format);
MatmulKernel kernel_for(formats::Q51 format);
MatmulKernel kernel_for(formats::Q80 format);
MatmulKernel kernel_for(formats::Q2K format);
MatmulKernel kernel_for(formats::Q3K format);
MatmulKernel kernel_for(formats::Q4K format);
MatmulKernel kernel_for(formats::Q5K format);
MatmulKernel kernel_for(formats::Q6K format);
MatmulKernel kernel_for(formats::Iq1S format);
MatmulKernel kernel_for(formats::Iq1M format);
MatmulKernel kernel_for(formats::Iq2Xxs format);
MatmulKernel kernel_for(formats::Iq2Xs format);
MatmulKernel kernel_for(formats::Iq2S format);
MatmulKernel kernel_for(formats::Iq3Xxs format);
MatmulKernel kernel_for(formats::Iq3S format);
MatmulKernel kernel_for(formats::Iq4Nl format);
MatmulKernel kernel_for(formats::Iq4Xs format);
MatmulKernel kernel_for(formats::Tq10 format);
MatmulKernel kernel_for(formats::Tq20 format);

}  // namespace spillway::cpu
