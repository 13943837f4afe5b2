//===- Operand.h - Elements of the interpreter's tensors ------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_REFERENCE_OPERAND_H
#define QKIT_REFERENCE_OPERAND_H

#include "qkit/Dialect/IR/QkitOps.h"
#include "qkit/Runtime/Fault.h"
#include "qkit/Support/Interruption.h"

#include <cmath>
#include <cstring>

namespace qkit::reference {

/// A tensor with its type, read and written by row-major position. The methods
/// are the shorthands of the dialect's description.
class Operand {
public:
  Operand(Value value, Tensor tensor)
      : type(getElementType(value)), tensor(std::move(tensor)),
        strides(getDenseStrides(this->tensor.getShape())) {
    if (llvm::isa<mlir::quant::QuantizedType>(type))
      params = getQuantParams(type);
  }

  bool isFloat() const { return tensor.getKind() == ElementKind::F32; }
  ArrayRef<int64_t> getShape() const { return tensor.getShape(); }
  int64_t size() const { return tensor.size(); }

  /// Returns the position of `index`, whose last axes are this tensor's. An
  /// axis of size 1 is broadcast.
  int64_t locate(ArrayRef<int64_t> index) const {
    int64_t position = 0;
    for (auto [i, size, stride] :
         llvm::zip_equal(index.take_back(strides.size()), getShape(), strides))
      position += size == 1 ? 0 : i * stride;
    return position;
  }

  /// Takes the parameters that a per-axis type has at `index`.
  void selectChannel(ArrayRef<int64_t> index) {
    if (std::optional<int64_t> axis = getQuantizedAxis(type))
      params = getQuantParams(type, index[*axis]);
  }

  /// Returns a float or a code. A double holds either exactly.
  double get(int64_t position) const { return tensor.getAs<double>(position); }

  void set(int64_t position, double value) {
    visitKind(tensor.getKind(), [&]<typename T>(T) {
      reinterpret_cast<T *>(tensor.data())[position] = static_cast<T>(value);
    });
  }

  /// A double does not hold every `i64`. Writing keeps the low bits.
  int64_t getInteger(int64_t position) const {
    auto stored = tensor.getAs<int64_t>(position);
    return type.isUnsignedInteger(1) ? stored & 1 : stored;
  }
  void setInteger(int64_t position, uint64_t value) {
    visitKind(tensor.getKind(), [&]<typename T>(T) {
      reinterpret_cast<T *>(tensor.data())[position] = static_cast<T>(value);
    });
  }
  void copy(int64_t position, const Operand &source, int64_t sourcePosition) {
    int64_t bytes = getElementSize(tensor.getKind());
    std::memcpy(tensor.data() + position * bytes,
                source.tensor.data() + sourcePosition * bytes, bytes);
  }

  float getFloat(int64_t position) const {
    return static_cast<float>(get(position));
  }

  float steps(int64_t position) const {
    return static_cast<float>(get(position) - params.zeroPoint);
  }

  float ratio(float scale) const {
    return isFloat() ? scale : scale / params.scale;
  }

  /// Returns the code for a value that is already in steps.
  double round(float value) const {
    double rounded = std::isnan(value) ? 0 : std::nearbyint(value);
    return std::clamp<double>(rounded + params.zeroPoint, params.min,
                              params.max);
  }

  void store(int64_t position, float value) {
    set(position, isFloat() ? value : round(value));
  }

  Type type;
  Tensor tensor;
  Shape strides;
  /// Those of the selected channel. Floats have scale 1 and zero point 0.
  QuantParams params = {1, 0, 0, 0};
};

/// Calls `visit(index, position)` for each element of `shape`, in order,
/// unless it is interrupted.
template <typename Visitor>
void forEachIndex(ArrayRef<int64_t> shape, Visitor visit) {
  Shape index(shape.size(), 0);
  for (int64_t position = 0, e = countElements(shape); position < e;
       ++position) {
    if (position % 256 == 0 && isInterrupted())
      return;
    visit(ArrayRef(index), position);
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (++index[axis] < shape[axis])
        break;
      index[axis] = 0;
    }
  }
}

/// Calls `visit(from, to)` for each row along `axis`, with the positions of its
/// elements in `input` and in `result`.
void forEachRow(uint64_t axis, const Operand &input, const Operand &result,
                function_ref<void(ArrayRef<int64_t>, ArrayRef<int64_t>)> visit);

/// The `exp` of `qkit.softmax`, for `d <= 88` or NaN.
float exponential(float d);
/// These are `qkit.sigmoid` and `qkit.math`.
float sigmoid(float x);
float applyMath(MathFunction function, float x);

/// NaN wins, and +0 is above -0.
inline float maximum(float a, float b) {
  if (std::isnan(a) || std::isnan(b))
    return NAN;
  return a < b || (a == b && std::signbit(a)) ? b : a;
}

/// Combines `terms` in the order of the sum of `qkit.softmax`.
template <typename T, typename Combine>
T combineInOrder(ArrayRef<T> terms, T identity, Combine combine) {
  constexpr size_t kPartials = 32;
  std::array<T, kPartials> partial;
  partial.fill(identity);
  for (auto [i, term] : llvm::enumerate(terms))
    partial[i % kPartials] = combine(partial[i % kPartials], term);
  for (size_t half = kPartials / 2; half > 0; half /= 2)
    for (size_t i = 0; i < half; ++i)
      partial[i] = combine(partial[i], partial[i + half]);
  return partial[0];
}

/// A row of `qkit.round_rows`.
struct RoundedRow {
  static RoundedRow round(ArrayRef<float> row);
  static RoundedRow read(ArrayRef<int8_t> bytes);

  std::vector<int64_t> codes;
  float step;
};

/// Returns the place that the index at `position` names, as in `qkit.gather`.
/// If there is none, it notes a fault.
std::optional<int64_t> readIndex(const Operand &indices, int64_t position,
                                 int64_t size, Fault &earliest);

using Operands = ArrayRef<Operand>;

void compute(ConvOp op, Operands operands, Operand &result);
void compute(MatMulOp op, Operands operands, Operand &result);
void compute(BatchMatMulOp op, Operands operands, Operand &result);
void compute(MaxPoolOp op, Operands operands, Operand &result);
void compute(AvgPoolOp op, Operands operands, Operand &result);
void compute(BatchNormOp op, Operands operands, Operand &result);
void compute(SliceOp op, Operands operands, Operand &result);
void compute(TakeOp op, Operands operands, Operand &result);
void compute(PadOp op, Operands operands, Operand &result);
void compute(ResizeOp op, Operands operands, Operand &result);
void compute(ReduceOp op, Operands operands, Operand &result);
void compute(SoftmaxOp op, Operands operands, Operand &result);
void compute(NormalizeOp op, Operands operands, Operand &result);
void compute(HadamardOp op, Operands operands, Operand &result);
void compute(RoundRowsOp op, Operands operands, Operand &result);
void compute(UnpackOp op, Operands operands, Operand &result);
void compute(BlockMatMulOp op, Operands operands, Operand &result);
void compute(AttentionOp op, Operands operands, Operand &result);
void compute(RecurrenceOp op, Operands operands, Operand &result);
void compute(TopKOp op, Operands operands, Operand &result);
void compute(SuppressOp op, Operands operands, Operand &result);
void compute(IotaOp op, Operands operands, Operand &result);
void compute(CumSumOp op, Operands operands, Operand &result);
void compute(MathOp op, Operands operands, Operand &result);
void compute(IntegerOp op, Operands operands, Operand &result);
void compute(CastOp op, Operands operands, Operand &result);
void compute(LutOp op, Operands operands, Operand &result);
void compute(RowwiseDequantizeOp op, Operands operands, Operand &result);
void compute(StepOp op, Operands operands, Operand &result);
void compute(SignOp op, Operands operands, Operand &result);
void compute(BinarizeWeightsOp op, Operands operands, Operand &result);
void compute(BinarizeActivationsOp op, Operands operands, Operand &result);
void compute(PackBitsOp op, Operands operands, Operand &result);
void compute(BinaryConvOp op, Operands operands, Operand &result);
void compute(BinaryMatMulOp op, Operands operands, Operand &result);
void compute(BinarizeActivationsGradOp op, Operands operands,
             MutableArrayRef<Operand> results);

// These can fail.
Fault compute(GatherOp op, Operands operands, Operand &result);
Fault compute(UnpackColumnsOp op, Operands operands, Operand &result);
Fault compute(ScatterOp op, Operands operands, Operand &result);
Fault compute(RowwiseQuantizeOp op, Operands operands, Operand &result);
Fault compute(SparseLengthsReduceOp op, Operands operands, Operand &result);
Fault compute(GatherReduceOp op, Operands operands, Operand &result);

} // namespace qkit::reference

#endif // QKIT_REFERENCE_OPERAND_H
