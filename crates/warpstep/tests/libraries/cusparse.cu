// cuSPARSE against dense arithmetic on the host.
#include <cuda_fp16.h>
#include <cusparse.h>

#include <algorithm>

#include "matrices.h"

const auto PLAIN = CUSPARSE_OPERATION_NON_TRANSPOSE;
const auto I32 = CUSPARSE_INDEX_32I;
const auto ZERO = CUSPARSE_INDEX_BASE_ZERO;
cusparseHandle_t handle;
cusparseMatDescr_t general;
size_t bytes;

char *buffer() { return unset<char>(bytes); }
template <class T> std::vector<cusparseOperation_t> operations() {
  if (is_complex<T>) return {PLAIN, CUSPARSE_OPERATION_TRANSPOSE, CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE};
  return {PLAIN, CUSPARSE_OPERATION_TRANSPOSE};
}

template <class T> cusparseSpMatDescr_t describe(const Csr<T> &a) {
  cusparseSpMatDescr_t it;
  OK(cusparseCreateCsr(&it, a.rows, a.columns, a.nnz, a.offsets, a.indices, a.values, I32, I32, cusparseIndexBase_t(a.host_offsets[0]), type_of<T>));
  return it;
}

template <class T> cusparseDnVecDescr_t vector(const OnDevice<T> &x) {
  cusparseDnVecDescr_t it;
  OK(cusparseCreateDnVec(&it, x.rows, x.at, type_of<T>));
  return it;
}

// By rows, it stands for the transpose.
template <class T> cusparseDnMatDescr_t matrix(const OnDevice<T> &x, bool by_rows = false) {
  cusparseDnMatDescr_t it;
  OK(cusparseCreateDnMat(&it, by_rows ? x.columns : x.rows, by_rows ? x.rows : x.columns, x.ld, x.at, type_of<T>, by_rows ? CUSPARSE_ORDER_ROW : CUSPARSE_ORDER_COL));
  return it;
}

// In CSR from 1, in CSC with 64-bit indices, and in COO.
template <class T> std::vector<cusparseSpMatDescr_t> formats(const Matrix &a) {
  Csr<T> rows(a), columns(a.after(1));
  auto wide = [](const Ints &indices) { return upload(std::vector<int64_t>(indices.begin(), indices.end())); };
  cusparseSpMatDescr_t csc, coo;
  OK(cusparseCreateCsc(&csc, a.rows, a.columns, rows.nnz, wide(columns.host_offsets), wide(columns.host_indices), columns.values,
                       CUSPARSE_INDEX_64I, CUSPARSE_INDEX_64I, ZERO, type_of<T>));
  OK(cusparseCreateCoo(&coo, a.rows, a.columns, rows.nnz, upload(rows.host_rows), rows.indices, rows.values, I32, ZERO, type_of<T>));
  return {describe(Csr<T>(a, 1)), csc, coo};
}

template <class T> int multiply(cusparseSpMatDescr_t a, const OnDevice<T> &x, const OnDevice<T> &y, Z alpha = 1, Z beta = 0, cusparseOperation_t op = PLAIN) {
  T factors[] = {narrow<T>(alpha), narrow<T>(beta)};
  int status = cusparseSpMV_bufferSize(handle, op, factors, a, vector(x), factors + 1, vector(y), type_of<T>, CUSPARSE_SPMV_ALG_DEFAULT, &bytes);
  if (status) return status;
  return cusparseSpMV(handle, op, factors, a, vector(x), factors + 1, vector(y), type_of<T>, CUSPARSE_SPMV_ALG_DEFAULT, buffer());  // BUG: multiply
}

template <class T> void products() {
  Matrix a = random<T>(9, 6, 0.4), both = random<T>(2, 1);
  Z alpha = both(0, 0), beta = both(1, 0);
  T factors[] = {narrow<T>(alpha), narrow<T>(beta)};
  for (auto sparse : formats<T>(a))
    for (auto op : operations<T>()) {
      Matrix left = a.after(op), x = random<T>(left.columns, 1), y = random<T>(left.rows, 1);
      OnDevice<T> sum(y), fresh(y.rows);
      OK(multiply<T>(sparse, x, sum, alpha, beta, op) || multiply<T>(sparse, x, fresh, 1, 0, op));
      EXPECT(near<T>(sum.get(), alpha * (left * x) + beta * y) && near<T>(fresh.get(), left * x));
      for (bool by_rows : {false, true})
        for (auto op_b : {PLAIN, CUSPARSE_OPERATION_TRANSPOSE}) {
          Matrix b = random<T>(left.columns, 3), c = random<T>(left.rows, 3);
          OnDevice<T> result(c.after(by_rows));
          auto in = matrix<T>(b.after(op_b).after(by_rows), by_rows), out = matrix(result, by_rows);
          OK(cusparseSpMM_bufferSize(handle, op, op_b, factors, sparse, in, factors + 1, out, type_of<T>, CUSPARSE_SPMM_ALG_DEFAULT, &bytes));
          OK(cusparseSpMM(handle, op, op_b, factors, sparse, in, factors + 1, out, type_of<T>, CUSPARSE_SPMM_ALG_DEFAULT, buffer()));
          EXPECT(near<T>(result.get().after(by_rows), alpha * (left * b) + beta * c));
        }
    }

  Matrix left = random<T>(9, 4), right = random<T>(4, 6);
  Csr<T> sampled(a);
  auto one = matrix<T>(left), other = matrix<T>(right);
  OK(cusparseSDDMM_bufferSize(handle, PLAIN, PLAIN, factors, one, other, factors + 1, describe(sampled), type_of<T>, CUSPARSE_SDDMM_ALG_DEFAULT, &bytes));
  OK(cusparseSDDMM(handle, PLAIN, PLAIN, factors, one, other, factors + 1, describe(sampled), type_of<T>, CUSPARSE_SDDMM_ALG_DEFAULT, buffer()));
  EXPECT(near<T>(sampled.get(), (alpha * (left * right) + beta * a).where([&](int i, int j) { return a(i, j) != 0.0; })));
}

template <class T> void blocks() {
  Matrix a = random<T>(6, 9, 0.15), x = random<T>(9, 1);
  Csr<T> csr(a);
  T one = narrow<T>(1), zero = narrow<T>(0);
  for (auto direction : {CUSPARSE_DIRECTION_ROW, CUSPARSE_DIRECTION_COLUMN}) {
    int count, *offsets = unset<int>(3), *back_offsets = unset<int>(7);
    OK(cusparseXcsr2bsrNnz(handle, direction, 6, 9, general, csr.offsets, csr.indices, 3, general, offsets, &count));
    int *indices = unset<int>(count), *back_indices = unset<int>(9 * count);
    T *values = unset<T>(9 * count), *back_values = unset<T>(9 * count);
    OK(TYPED(cusparse, csr2bsr)(handle, direction, 6, 9, general, csr.values, csr.offsets, csr.indices, 3, general, values, offsets, indices));
    Ints starts = download(offsets, 3), columns = download(indices, count);
    Z second = widen(download(values, 2)[1]);
    int row = starts[1] ? 0 : 3;
    EXPECT(second == (direction == CUSPARSE_DIRECTION_ROW ? a(row, 3 * columns[0] + 1) : a(row + 1, 3 * columns[0])));
    OnDevice<T> y(6);
    OK(TYPED(cusparse, bsrmv)(handle, direction, PLAIN, 2, 3, count, &one, general, values, offsets, indices, 3, OnDevice<T>(x), &zero, y));
    OK(TYPED(cusparse, bsr2csr)(handle, direction, 2, 3, general, values, offsets, indices, 3, general, back_values, back_offsets, back_indices));
    Matrix b = random<T>(9, 2);
    OnDevice<T> c(6, 2);
    OK(TYPED(cusparse, bsrmm)(handle, direction, PLAIN, PLAIN, 2, 2, 3, count, &one, general, values, offsets, indices, 3, OnDevice<T>(b), 10, &zero, c, c.ld));
    EXPECT(near<T>(c.get(), a * b) && near<T>(y.get(), a * x) && near<T>(Csr<T>::dense(6, 9, back_offsets, back_indices, back_values), a));
  }
}

void ell() {
  using Floats = std::vector<float>;
  cusparseSpMatDescr_t sliced, blocked;
  OK(cusparseCreateSlicedEll(&sliced, 3, 3, 4, 6, 2, upload(Ints{0, 4, 6}), upload(Ints{0, 1, 2, -1, 0, -1}), upload(Floats{1, 2, 3, 0, 4, 0}), I32, I32, ZERO, CUDA_R_32F));
  OnDevice<float> y(3);
  OK(multiply<float>(sliced, Matrix(3, 1, [](int i, int) { return pow(10, i); }), y));
  EXPECT(download(y.at, 3) == Floats({301, 20, 4}));

  // Halves, summed in single precision.
  float one = 1, zero = 0, *c = unset<float>(4);
  cusparseDnMatDescr_t in, out;
  OK(cusparseCreateBlockedEll(&blocked, 4, 4, 2, 2, upload(Ints{1, 0}), upload(std::vector<__half>{1, 2, 3, 4, 5, 6, 7, 8}), I32, ZERO, CUDA_R_16F));
  OK(cusparseCreateDnMat(&in, 4, 1, 4, upload(std::vector<__half>{1, 10, 100, 1000}), CUDA_R_16F, CUSPARSE_ORDER_COL));
  OK(cusparseCreateDnMat(&out, 4, 1, 4, c, CUDA_R_32F, CUSPARSE_ORDER_COL));
  OK(cusparseSpMM_bufferSize(handle, PLAIN, PLAIN, &one, blocked, in, &zero, out, CUDA_R_32F, CUSPARSE_SPMM_ALG_DEFAULT, &bytes));
  OK(cusparseSpMM(handle, PLAIN, PLAIN, &one, blocked, in, &zero, out, CUDA_R_32F, CUSPARSE_SPMM_ALG_DEFAULT, buffer()));
  EXPECT(download(c, 4) == Floats({2100, 4300, 65, 87}));
}

template <class T> void triangular() {
  Matrix a = random<T>(7, 7, 0.5) + Z(4) * identity(7), b = random<T>(7, 2);
  T two = narrow<T>(2);
  for (auto op : operations<T>())
    for (int options = 0; options < 4; options++) {
      auto fill = cusparseFillMode_t(options % 2);
      auto unit = cusparseDiagType_t(options / 2);
      auto sparse = formats<T>(a)[options == 1 ? 2 : 0];
      OK(cusparseSpMatSetAttribute(sparse, CUSPARSE_SPMAT_FILL_MODE, &fill, sizeof fill) || cusparseSpMatSetAttribute(sparse, CUSPARSE_SPMAT_DIAG_TYPE, &unit, sizeof unit));
      Matrix used = fill ? a.upper() : a.lower();
      used = (unit ? used.with_ones() : used).after(op);
      OnDevice<T> y(7), c(7, 2);
      auto x = vector<T>(b.corner(7, 1)), result = vector(y);
      auto right = matrix<T>(b), results = matrix(c);
      cusparseSpSVDescr_t one;
      cusparseSpSMDescr_t many;
      OK(cusparseSpSV_createDescr(&one) || cusparseSpSM_createDescr(&many));
      OK(cusparseSpSV_bufferSize(handle, op, &two, sparse, x, result, type_of<T>, CUSPARSE_SPSV_ALG_DEFAULT, one, &bytes));
      OK(cusparseSpSV_analysis(handle, op, &two, sparse, x, result, type_of<T>, CUSPARSE_SPSV_ALG_DEFAULT, one, buffer()));
      OK(cusparseSpSV_solve(handle, op, &two, sparse, x, result, type_of<T>, CUSPARSE_SPSV_ALG_DEFAULT, one));
      OK(cusparseSpSM_bufferSize(handle, op, PLAIN, &two, sparse, right, results, type_of<T>, CUSPARSE_SPSM_ALG_DEFAULT, many, &bytes));
      OK(cusparseSpSM_analysis(handle, op, PLAIN, &two, sparse, right, results, type_of<T>, CUSPARSE_SPSM_ALG_DEFAULT, many, buffer()));
      OK(cusparseSpSM_solve(handle, op, PLAIN, &two, sparse, right, results, type_of<T>, CUSPARSE_SPSM_ALG_DEFAULT, many));
      EXPECT(near<T>(used * y.get(), Z(2) * b.corner(7, 1)) && near<T>(used * c.get(), Z(2) * b));
      if (unit || op != PLAIN) continue;
      OK(cusparseSpSV_updateMatrix(handle, one, Csr<T>(Z(2) * a).values, CUSPARSE_SPSV_UPDATE_GENERAL));
      OK(cusparseSpSV_solve(handle, op, &two, sparse, x, result, type_of<T>, CUSPARSE_SPSV_ALG_DEFAULT, one));
      EXPECT(near<T>(used * y.get(), b.corner(7, 1)));
      OK(cusparseSpSV_updateMatrix(handle, one, Csr<T>(identity(7)).values, CUSPARSE_SPSV_UPDATE_DIAGONAL));
      OK(cusparseSpSV_solve(handle, op, &two, sparse, x, result, type_of<T>, CUSPARSE_SPSV_ALG_DEFAULT, one));
      EXPECT(near<T>((Z(2) * used).with_ones() * y.get(), Z(2) * b.corner(7, 1)));
    }
}

template <class T> void combinations() {
  Matrix a = random<T>(5, 7, 0.3), b = random<T>(7, 6, 0.3), other = random<T>(5, 7, 0.3);
  T two = narrow<T>(2), three = narrow<T>(3), zero = narrow<T>(0);
  cusparseSpMatDescr_t left = describe(Csr<T>(a)), right = describe(Csr<T>(b)), c;
  cusparseSpGEMMDescr_t steps;
  int *offsets = unset<int>(6), count;
  int64_t sizes[3];
  OK(cusparseCreateCsr(&c, 5, 6, 0, offsets, nullptr, nullptr, I32, I32, ZERO, type_of<T>) || cusparseSpGEMM_createDescr(&steps));
  for (auto step : {cusparseSpGEMM_workEstimation, cusparseSpGEMM_compute}) {
    OK(step(handle, PLAIN, PLAIN, &two, left, right, &zero, c, type_of<T>, CUSPARSE_SPGEMM_DEFAULT, steps, &bytes, nullptr));
    OK(step(handle, PLAIN, PLAIN, &two, left, right, &zero, c, type_of<T>, CUSPARSE_SPGEMM_DEFAULT, steps, &bytes, buffer()));
  }
  OK(cusparseSpMatGetSize(c, sizes, sizes + 1, sizes + 2));
  int *indices = unset<int>(sizes[2]);
  T *values = unset<T>(sizes[2]);
  OK(cusparseCsrSetPointers(c, offsets, indices, values));
  OK(cusparseSpGEMM_copy(handle, PLAIN, PLAIN, &two, left, right, &zero, c, type_of<T>, CUSPARSE_SPGEMM_DEFAULT, steps));
  EXPECT(sizes[2] == Csr<T>(a * b).nnz && near<T>(Csr<T>::dense(5, 6, offsets, indices, values), Z(2) * (a * b)));

  Csr<T> x(a), y(other);
  OK(TYPED(cusparse, csrgeam2_bufferSizeExt)(handle, 5, 7, &two, general, x.nnz, x.values, x.offsets, x.indices, &three, general, y.nnz, y.values,
                                            y.offsets, y.indices, general, nullptr, offsets, nullptr, &bytes));
  char *work = buffer();
  OK(cusparseXcsrgeam2Nnz(handle, 5, 7, general, x.nnz, x.offsets, x.indices, general, y.nnz, y.offsets, y.indices, general, offsets, &count, work));
  indices = unset<int>(count), values = unset<T>(count);
  OK(TYPED(cusparse, csrgeam2)(handle, 5, 7, &two, general, x.nnz, x.values, x.offsets, x.indices, &three, general, y.nnz, y.values, y.offsets,
                              y.indices, general, values, offsets, indices, work));
  EXPECT(near<T>(Csr<T>::dense(5, 7, offsets, indices, values), Z(2) * a + Z(3) * other));

  cusparseSpGEAMDescr_t sum;
  auto addend = describe(y);
  OK(cusparseCreateCsr(&c, 5, 7, 0, offsets, nullptr, nullptr, I32, I32, ZERO, type_of<T>) || cusparseSpGEAM_createDescr(&sum));
  OK(cusparseSpGEAM_bufferSize(handle, PLAIN, PLAIN, &three, left, &two, addend, c, type_of<T>, CUSPARSE_SPGEAM_ALG_DEFAULT, sum, &bytes));
  OK(cusparseSpGEAM_nnz(handle, PLAIN, PLAIN, &three, left, &two, addend, c, type_of<T>, CUSPARSE_SPGEAM_ALG_DEFAULT, sum, work = buffer()));
  OK(cusparseSpMatGetSize(c, sizes, sizes + 1, sizes + 2) || cusparseCsrSetPointers(c, offsets, indices, values));
  OK(cusparseSpGEAM(handle, PLAIN, PLAIN, &three, left, &two, addend, c, type_of<T>, CUSPARSE_SPGEAM_ALG_DEFAULT, sum, work));
  EXPECT(sizes[2] == count && near<T>(Csr<T>::dense(5, 7, offsets, indices, values), Z(3) * a + Z(2) * other));
}

template <class T> void conversions() {
  Matrix a = random<T>(5, 8, 0.4);
  for (auto sparse : formats<T>(a))
    for (bool by_rows : {false, true}) {
      OnDevice<T> dense(by_rows ? 8 : 5, by_rows ? 5 : 8);
      OK(cusparseSparseToDense_bufferSize(handle, sparse, matrix(dense, by_rows), CUSPARSE_SPARSETODENSE_ALG_DEFAULT, &bytes));
      OK(cusparseSparseToDense(handle, sparse, matrix(dense, by_rows), CUSPARSE_SPARSETODENSE_ALG_DEFAULT, buffer()));
      EXPECT(dense.get().after(by_rows).values == a.values);
    }

  Csr<T> csr(a);
  int *offsets = unset<int>(9), *indices = unset<int>(csr.nnz), total;
  T *values = unset<T>(csr.nnz);
  int64_t sizes[3];
  cusparseSpMatDescr_t made;
  OnDevice<T> dense(a);
  OK(cusparseCreateCsr(&made, 5, 8, 0, offsets, nullptr, nullptr, I32, I32, ZERO, type_of<T>));
  OK(cusparseDenseToSparse_bufferSize(handle, matrix(dense), made, CUSPARSE_DENSETOSPARSE_ALG_DEFAULT, &bytes));
  char *work = buffer();
  OK(cusparseDenseToSparse_analysis(handle, matrix(dense), made, CUSPARSE_DENSETOSPARSE_ALG_DEFAULT, work));
  OK(cusparseSpMatGetSize(made, sizes, sizes + 1, sizes + 2) || cusparseCsrSetPointers(made, offsets, indices, values));
  OK(cusparseDenseToSparse_convert(handle, matrix(dense), made, CUSPARSE_DENSETOSPARSE_ALG_DEFAULT, work));
  EXPECT(sizes[2] == csr.nnz && Csr<T>::dense(5, 8, offsets, indices, values).values == a.values);

  OK(cusparseCsr2cscEx2_bufferSize(handle, 5, 8, csr.nnz, csr.values, csr.offsets, csr.indices, values, offsets, indices, type_of<T>,
                                   CUSPARSE_ACTION_NUMERIC, ZERO, CUSPARSE_CSR2CSC_ALG1, &bytes));
  OK(cusparseCsr2cscEx2(handle, 5, 8, csr.nnz, csr.values, csr.offsets, csr.indices, values, offsets, indices, type_of<T>,
                        CUSPARSE_ACTION_NUMERIC, ZERO, CUSPARSE_CSR2CSC_ALG1, buffer()));
  EXPECT(Csr<T>::dense(8, 5, offsets, indices, values).values == a.after(1).values);

  OK(cusparseXcsr2coo(handle, csr.offsets, csr.nnz, 5, indices, ZERO) || cusparseXcoo2csr(handle, indices, csr.nnz, 5, offsets, ZERO));
  EXPECT(download(indices, csr.nnz) == csr.host_rows && download(offsets, 6) == csr.host_offsets);
  int *counts = unset<int>(5);
  OK(TYPED(cusparse, nnz)(handle, CUSPARSE_DIRECTION_ROW, 5, 8, general, dense, dense.ld, counts, &total));
  EXPECT(total == csr.nnz && download(counts, 5)[0] == csr.host_offsets[1]);

  if (is_complex<T>) return;
  OK(TYPED(cusparse, nnz_compress)(handle, 5, general, csr.values, csr.offsets, counts, &total, narrow<T>(0.5)));
  OK(TYPED(cusparse, csr2csr_compress)(handle, 5, 8, general, csr.values, csr.indices, csr.offsets, csr.nnz, counts, values, indices, offsets, narrow<T>(0.5)));
  Matrix large = a.where([&](int i, int j) { return abs(a(i, j)) > 0.5; });
  EXPECT(total == Csr<T>(large).nnz && Csr<T>::dense(5, 8, offsets, indices, values).values == large.values);
}

void sorts() {
  int *rows = upload(Ints{2, 0, 2, 0}), *columns = upload(Ints{1, 2, 0, 1}), *p = unset<int>(4);
  OK(cusparseXcoosort_bufferSizeExt(handle, 3, 3, 4, rows, columns, &bytes) || cusparseCreateIdentityPermutation(handle, 4, p));
  OK(cusparseXcoosortByRow(handle, 3, 3, 4, rows, columns, p, buffer()));
  EXPECT(download(rows, 4) == Ints({0, 0, 2, 2}) && download(columns, 4) == Ints({1, 2, 0, 1}) && download(p, 4) == Ints({3, 1, 2, 0}));
  OK(cusparseXcoosortByColumn(handle, 3, 3, 4, rows, columns, p, buffer()));
  EXPECT(download(rows, 4) == Ints({2, 0, 2, 0}) && download(columns, 4) == Ints({0, 1, 1, 2}) && download(p, 4) == Ints({2, 3, 0, 1}));
  int *offsets = upload(Ints{0, 3, 4}), *indices = upload(Ints{2, 0, 1, 0});
  OK(cusparseXcsrsort_bufferSizeExt(handle, 2, 3, 4, offsets, indices, &bytes) || cusparseXcsrsort(handle, 2, 3, 4, general, offsets, indices, p, buffer()));
  EXPECT(download(indices, 4) == Ints({0, 1, 2, 0}) && download(p, 4) == Ints({3, 0, 2, 1}));
}

template <class T> void vectors() {
  Matrix x = random<T>(2, 1), y = random<T>(5, 1), picks(5, 2, [](int i, int j) { return i == 1 + 2 * j; });
  OnDevice<T> values(x), dense(y);
  T two = narrow<T>(2), three = narrow<T>(3), dot;
  cusparseSpVecDescr_t sparse;
  OK(cusparseCreateSpVec(&sparse, 5, 2, upload(Ints{2, 4}), values.at, I32, CUSPARSE_INDEX_BASE_ONE, type_of<T>));
  auto op = is_complex<T> ? CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE : PLAIN;
  OK(cusparseSpVV_bufferSize(handle, op, sparse, vector(dense), &dot, type_of<T>, &bytes) || cusparseSpVV(handle, op, sparse, vector(dense), &dot, type_of<T>, buffer()));
  EXPECT(abs(widen(dot) - ((picks * x).adjoint() * y)(0, 0)) < 1e-5);
  OK(cusparseAxpby(handle, &two, sparse, &three, vector(dense)) || cusparseGather(handle, vector(dense), sparse));
  Matrix sum = Z(2) * (picks * x) + Z(3) * y;
  EXPECT(near<T>(dense.get(), sum) && near<T>(values.get(), picks.adjoint() * sum));
  OnDevice<T> scattered(Matrix(5, 1));
  OK(cusparseScatter(handle, sparse, vector(scattered)));
  EXPECT(near<T>(scattered.get(), picks * values.get()));
}

// The product of the factors is the matrix, wherever that has an entry.
template <class T> void incomplete() {
  Matrix a = positive<T>(8, 0.2);
  auto in_pattern = [&](int i, int j) { return a(i, j) != 0.0; };
  Csr<T> lu(a), root(a), singular(Matrix(2, 2, [](int, int) { return 1; }));
  csrilu02Info_t lu_info;
  csric02Info_t root_info;
  int size, position;
  const auto policy = CUSPARSE_SOLVE_POLICY_NO_LEVEL;
  for (Csr<T> *it : {&lu, &singular}) {
    OK(cusparseCreateCsrilu02Info(&lu_info));
    OK(TYPED(cusparse, csrilu02_bufferSize)(handle, it->rows, it->nnz, general, it->values, it->offsets, it->indices, lu_info, &size));
    char *work = unset<char>(size);
    OK(TYPED(cusparse, csrilu02_analysis)(handle, it->rows, it->nnz, general, it->values, it->offsets, it->indices, lu_info, policy, work));
    OK(TYPED(cusparse, csrilu02)(handle, it->rows, it->nnz, general, it->values, it->offsets, it->indices, lu_info, policy, work));
    int status = cusparseXcsrilu02_zeroPivot(handle, lu_info, &position);
    EXPECT(it == &lu ? status == 0 && position == -1 : status == CUSPARSE_STATUS_ZERO_PIVOT && position == 1);
  }
  Csr<T> boosted(Matrix(2, 2, [](int, int) { return 1; }));
  double tolerance = 0.5;
  T boost = narrow<T>(7);
  char *room = unset<char>(size);
  OK(cusparseCreateCsrilu02Info(&lu_info) || TYPED(cusparse, csrilu02_numericBoost)(handle, lu_info, 1, &tolerance, &boost));
  OK(TYPED(cusparse, csrilu02_analysis)(handle, 2, 4, general, boosted.values, boosted.offsets, boosted.indices, lu_info, policy, room));
  OK(TYPED(cusparse, csrilu02)(handle, 2, 4, general, boosted.values, boosted.offsets, boosted.indices, lu_info, policy, room));
  EXPECT(boosted.get()(1, 1) == 7.0);
  EXPECT(near<T>((lu.get().lower().with_ones() * lu.get().upper()).where(in_pattern), a));
  OK(cusparseCreateCsric02Info(&root_info) || TYPED(cusparse, csric02_bufferSize)(handle, 8, root.nnz, general, root.values, root.offsets, root.indices, root_info, &size));
  char *work = unset<char>(size);
  OK(TYPED(cusparse, csric02_analysis)(handle, 8, root.nnz, general, root.values, root.offsets, root.indices, root_info, policy, work));
  OK(TYPED(cusparse, csric02)(handle, 8, root.nnz, general, root.values, root.offsets, root.indices, root_info, policy, work));
  EXPECT(near<T>((root.get().lower() * root.get().lower().adjoint()).where(in_pattern), a));
}

template <class T> void banded() {
  const int n = 7;
  auto band = [](int half) { return random<T>(n, n).where([=](int i, int j) { return abs(i - j) <= half && i + j > 0; }); };
  // Of two systems, interleaved.
  auto line = [](const Matrix &a, const Matrix &b, int offset, int systems) {
    return OnDevice<T>(Matrix(n * systems, 1, [&](int at, int) {
      int i = at / systems, j = i + offset;
      return j < 0 || j >= n ? 0 : (at % systems ? b : a)(i, j);
    }));
  };
  Matrix a = band(1), b = random<T>(n, 2), wide[] = {band(2), band(2)};
  OnDevice<T> x(b), dl = line(a, a, -1, 1), d = line(a, a, 0, 1), du = line(a, a, 1, 1);
  OK(TYPED(cusparse, gtsv2_bufferSizeExt)(handle, n, 2, dl, d, du, x, x.ld, &bytes) || TYPED(cusparse, gtsv2)(handle, n, 2, dl, d, du, x, x.ld, buffer()));
  EXPECT(near<T>(a * x.get(), b));
  OnDevice<T> strided(b.corner(n, 1)), interleaved(Matrix(2 * n, 1, [&](int at, int) { return b(at / 2, 0); }));
  OK(TYPED(cusparse, gtsv2StridedBatch_bufferSizeExt)(handle, n, dl, d, du, strided, 1, n, &bytes));
  Matrix dominant = a + Z(4) * identity(n);
  OK(TYPED(cusparse, gtsv2StridedBatch)(handle, n, dl, line(dominant, a, 0, 1), du, strided, 1, n, buffer()));
  OnDevice<T> below = line(dominant, a, -1, 2), middle = line(dominant, a, 0, 2), above = line(dominant, a, 1, 2);
  OK(TYPED(cusparse, gtsvInterleavedBatch_bufferSizeExt)(handle, 1, n, below, middle, above, interleaved, 2, &bytes));
  OK(TYPED(cusparse, gtsvInterleavedBatch)(handle, 1, n, below, middle, above, interleaved, 2, buffer()));
  Matrix pairs = interleaved.get();
  EXPECT(near<T>(dominant * strided.get(), b.corner(n, 1)) && near<T>(a * Matrix(n, 1, [&](int i, int) { return pairs(2 * i + 1, 0); }), b.corner(n, 1)));
  T *lines[5];
  for (int at = 0; at < 5; at++) lines[at] = line(wide[0], wide[1], at - 2, 2);
  OnDevice<T> both(Matrix(2 * n, 1, [&](int at, int) { return b(at / 2, at % 2); }));
  OK(TYPED(cusparse, gpsvInterleavedBatch_bufferSizeExt)(handle, 0, n, lines[0], lines[1], lines[2], lines[3], lines[4], both, 2, &bytes));
  OK(TYPED(cusparse, gpsvInterleavedBatch)(handle, 0, n, lines[0], lines[1], lines[2], lines[3], lines[4], both, 2, buffer()));
  Matrix solved = both.get();
  for (int system : {0, 1})
    EXPECT(near<T>(wide[system] * Matrix(n, 1, [&](int i, int) { return solved(2 * i + system, 0); }), Matrix(n, 1, [&](int i, int) { return b(i, system); })));
}

// Factors on the device are read at each launch of a graph.
void graph() {
  Matrix a = random<float>(4, 4, 0.6), x = random<float>(4, 1);
  OnDevice<float> y(Matrix(4, 1));
  float *factors = upload(std::vector<float>{1, 1});
  auto sparse = describe(Csr<float>(a));
  auto in = vector<float>(x), out = vector(y);
  cudaStream_t stream = new_stream();
  OK(cusparseSetStream(handle, stream) || cusparseSetPointerMode(handle, CUSPARSE_POINTER_MODE_DEVICE));
  OK(cusparseSpMV_bufferSize(handle, PLAIN, factors, sparse, in, factors + 1, out, CUDA_R_32F, CUSPARSE_SPMV_ALG_DEFAULT, &bytes));
  char *work = buffer();
  OK(cudaDeviceSynchronize());
  auto launch = captured(stream, [&] { OK(cusparseSpMV(handle, PLAIN, factors, sparse, in, factors + 1, out, CUDA_R_32F, CUSPARSE_SPMV_ALG_DEFAULT, work)); });
  for (float alpha : {1, 2}) OK(cudaMemcpyAsync(factors, &alpha, 4, cudaMemcpyHostToDevice, stream) || cudaGraphLaunch(launch, stream) || cudaStreamSynchronize(stream));
  EXPECT(near<float>(y.get(), Z(3) * (a * x)));
}

void right() {
  IN_EACH_TYPE(products), IN_EACH_TYPE(blocks), IN_EACH_TYPE(triangular), IN_EACH_TYPE(combinations), IN_EACH_TYPE(conversions);
  IN_EACH_TYPE(vectors), IN_EACH_TYPE(incomplete), IN_EACH_TYPE(banded);
  sorts(), ell(), graph();
}

// The matrix uses x's elements 0 and `column`. Element 1 is unset, and another stream writes element 2.
void with_column(int column, int size = 4, int last_offset = 2) {
  cusparseSpMatDescr_t a;
  OK(cusparseCreateCsr(&a, 1, size, 2, upload(Ints{0, last_offset}), upload(Ints{0, column}), upload(std::vector<float>{1, 1}), I32, I32, ZERO, CUDA_R_32F));
  OnDevice<float> x(4), y(1);
  OK(cudaMemset(x, 0, 4) || cudaMemset(x + 3, 0, 4) || cudaDeviceSynchronize() || cudaMemsetAsync(x + 2, 1, 4, new_stream()));
  x.rows = size;
  multiply(a, x, y);
}

// A triangular solve whose buffer is too small, or else is freed too soon.
void spoil_buffer(size_t missing) {
  OnDevice<float> x(random<float>(3, 1));
  auto a = describe(Csr<float>(identity(3)));
  float one = 1;
  cusparseSpSVDescr_t steps;
  OK(cusparseSpSV_createDescr(&steps) || cusparseSpSV_bufferSize(handle, PLAIN, &one, a, vector(x), vector(x), CUDA_R_32F, CUSPARSE_SPSV_ALG_DEFAULT, steps, &bytes));
  char *work = unset<char>(bytes - missing);
  if (cusparseSpSV_analysis(handle, PLAIN, &one, a, vector(x), vector(x), CUDA_R_32F, CUSPARSE_SPSV_ALG_DEFAULT, steps, work)) return;  // BUG: analysis
  cudaFree(work);
  cusparseSpSV_solve(handle, PLAIN, &one, a, vector(x), vector(x), CUDA_R_32F, CUSPARSE_SPSV_ALG_DEFAULT, steps);  // BUG: solve
}

// A gather moves an unset element without a finding, and a product then meets it.
void carried() {
  OnDevice<float> source(2), x(1), y(1);
  cusparseSpVecDescr_t picked;
  OK(cusparseCreateSpVec(&picked, 2, 1, upload(Ints{1}), x.at, I32, ZERO, CUDA_R_32F) || cudaMemset(x, 0, 4) || cusparseGather(handle, vector(source), picked));
  multiply(describe(Csr<float>(identity(1))), x, y);
}

void in_two_streams(bool shares) {
  Csr<float> csr(identity(3));
  OnDevice<float> x(random<float>(3, 1)), y[] = {3, 3};
  float one = 1, zero = 0;
  char *work[] = {unset<char>(1 << 20), unset<char>(1 << 20)};
  OK(cudaDeviceSynchronize());
  for (int at : {0, 1}) {
    OK(cusparseSetStream(handle, new_stream()));
    cusparseSpMV(handle, PLAIN, &one, describe(csr), vector(x), &zero, vector(y[at]), CUDA_R_32F, CUSPARSE_SPMV_ALG_DEFAULT, work[shares ? 0 : at]);  // BUG: shared
  }
  OK(cudaDeviceSynchronize());
}

void errors() {
  Csr<float> csr(identity(3));
  OnDevice<float> x(random<float>(3, 1)), y(3), longer(4);
  cusparseSpMatDescr_t a = describe(csr), other;
  cusparseDnMatDescr_t dense;
  cusparseSpVecDescr_t sparse;
  cusparseSpSVDescr_t steps;
  float one = 1;
  char *work = unset<char>(1 << 20);
  OK(cusparseSpSV_createDescr(&steps));
  SHOW("negative rows", cusparseCreateCsr(&other, -1, 3, 3, csr.offsets, csr.indices, csr.values, I32, I32, ZERO, CUDA_R_32F));
  SHOW("bad base", cusparseCreateCsr(&other, 3, 3, 3, csr.offsets, csr.indices, csr.values, I32, I32, cusparseIndexBase_t(2), CUDA_R_32F));
  SHOW("small ld", cusparseCreateDnMat(&dense, 3, 2, 2, x.at, CUDA_R_32F, CUSPARSE_ORDER_COL));
  SHOW("nnz over size", cusparseCreateSpVec(&sparse, 2, 3, csr.indices, x.at, I32, ZERO, CUDA_R_32F));
  SHOW("other size", multiply(a, x, longer));
  SHOW("other type", cusparseSpMV(handle, PLAIN, &one, a, vector(x), &one, vector(y), CUDA_R_64F, CUSPARSE_SPMV_ALG_DEFAULT, work));
  SHOW("null alpha", cusparseSpMV(handle, PLAIN, nullptr, a, vector(x), &one, vector(y), CUDA_R_32F, CUSPARSE_SPMV_ALG_DEFAULT, work));
  SHOW("null matrix", cusparseSpMV(handle, PLAIN, &one, nullptr, vector(x), &one, vector(y), CUDA_R_32F, CUSPARSE_SPMV_ALG_DEFAULT, work));
  SHOW("null handle", cusparseXcsr2coo(nullptr, csr.offsets, 3, 3, csr.indices, ZERO));
  SHOW("attribute's size", cusparseSpMatSetAttribute(a, CUSPARSE_SPMAT_FILL_MODE, &one, 1));
  SHOW("no analysis", cusparseSpSV_solve(handle, PLAIN, &one, a, vector(x), vector(y), CUDA_R_32F, CUSPARSE_SPSV_ALG_DEFAULT, steps));
}

int main(int argc, char **argv) {
  OK(cusparseCreate(&handle) || cusparseCreateMatDescr(&general));
  return run_mode(argc, argv, {
    {"right", right}, {"errors", errors}, {"carried", carried},
    {"unused", [] { with_column(3); }}, {"unset", [] { with_column(1); }}, {"race", [] { with_column(2); }},
    {"column", [] { with_column(4); }}, {"negative", [] { with_column(-1); }}, {"spare-room", [] { with_column(3, 3); }},
    {"offset", [] { with_column(3, 4, 3); }}, {"vast", [] { with_column(3, 1 << 30); }},
    {"shared-buffer", [] { in_two_streams(true); }}, {"own-buffers", [] { in_two_streams(false); }},
    {"small-buffer", [] { spoil_buffer(1); }}, {"freed-buffer", [] { spoil_buffer(0); }},
  });
}
