// cuSOLVER and cuBLAS's batched factorisations. The host multiplies the factors out again.
#include <cusolverDn.h>
#include <cusolverRf.h>
#include <cusolverSp.h>
#include <cusolverSp_LOWLEVEL_PREVIEW.h>

#include "matrices.h"

const auto VECTORS = CUSOLVER_EIG_MODE_VECTOR;
const auto LOWER = CUBLAS_FILL_MODE_LOWER, UPPER = CUBLAS_FILL_MODE_UPPER;
// More than one panel of a blocked factorisation.
const int N = 53;
cusolverDnHandle_t handle;
cusolverDnParams_t params;
int lwork, *info;
size_t bytes, host_bytes;

int outcome() { return download(info, 1)[0]; }
template <class T> bool is_orthonormal(const Matrix &q) { return near<T>(q.adjoint() * q, identity(q.columns)); }
template <class T> T **pointers(std::vector<OnDevice<T>> &batch) { return upload(std::vector<T *>(batch.begin(), batch.end())); }
#define WORK unset<T>(lwork), lwork
#define WORK_BYTES unset<char>(bytes), bytes, malloc(host_bytes), host_bytes

template <class T, class Index> bool is_lu(Matrix a, const Matrix &factors, const std::vector<Index> &pivots) {
  int steps = std::min(a.rows, a.columns);
  for (int step = 0; step < pivots.size(); step++)
    for (int j = 0; j < a.columns; j++) std::swap(a(step, j), a(pivots[step] - 1, j));
  return near<T>(factors.lower().with_ones().corner(a.rows, steps) * factors.upper().corner(steps, a.columns), a);
}

template <class T> void lu() {
  for (auto [m, n] : {std::pair(N, 5), {5, N}, {N, N}}) {
    Matrix a = random<T>(m, n), b = random<T>(n, 2);
    OnDevice<T> factors(a), wide(a);
    int steps = std::min(m, n), *pivots = unset<int>(steps);
    int64_t *wide_pivots = unset<int64_t>(steps);
    OK(TYPED(cusolverDn, getrf_bufferSize)(handle, m, n, factors, factors.ld, &lwork));
    OK(TYPED(cusolverDn, getrf)(handle, m, n, factors, factors.ld, unset<T>(lwork), pivots, info) || outcome());
    OK(cusolverDnXgetrf_bufferSize(handle, params, m, n, type_of<T>, wide, wide.ld, type_of<T>, &bytes, &host_bytes));
    OK(cusolverDnXgetrf(handle, params, m, n, type_of<T>, wide, wide.ld, wide_pivots, type_of<T>, WORK_BYTES, info) || outcome());
    EXPECT(is_lu<T>(a, factors.get(), download(pivots, steps)) && is_lu<T>(a, wide.get(), download(wide_pivots, steps)));
    for (Z multiplier : factors.get().lower().with_ones().values) EXPECT(abs(multiplier) < 1.42);
    if (m != n) continue;
    OnDevice<T> swapped(a);
    OK(TYPED(cusolverDn, laswp)(handle, n, swapped, swapped.ld, 1, n, pivots, 1));
    EXPECT(is_lu<T>(swapped.get(), factors.get(), Ints{}));
    for (auto op : {CUBLAS_OP_N, CUBLAS_OP_T, CUBLAS_OP_C}) {
      OnDevice<T> x(b), y(b);
      OK(TYPED(cusolverDn, getrs)(handle, op, n, 2, factors, factors.ld, pivots, x, x.ld, info));
      OK(cusolverDnXgetrs(handle, params, op, n, 2, type_of<T>, wide, wide.ld, wide_pivots, type_of<T>, y, y.ld, info));
      EXPECT(near<T>(a.after(op) * x.get(), b) && near<T>(a.after(op) * y.get(), b));
    }
  }
  // No pivoting, and a zero pivot.
  OnDevice<T> ones(Matrix(2, 2, [](int i, int) { return i + 1; }));
  OK(TYPED(cusolverDn, getrf)(handle, 2, 2, ones, ones.ld, unset<T>(lwork), nullptr, info));
  EXPECT(outcome() == 2 && ones.get()(1, 0) == 2.0);
}

template <class T> void cholesky() {
  Matrix a = positive<T>(N), b = random<T>(N, 2);
  for (auto uplo : {LOWER, UPPER}) {
    auto stored = [&](const OnDevice<T> &it) { return uplo == UPPER ? it.get().upper().adjoint() : it.get().lower(); };
    OnDevice<T> factor = triangle<T>(a, uplo), wide = triangle<T>(a, uplo), x(b), y(b);
    OK(TYPED(cusolverDn, potrf_bufferSize)(handle, uplo, N, factor, factor.ld, &lwork));
    OK(TYPED(cusolverDn, potrf)(handle, uplo, N, factor, factor.ld, WORK, info) || outcome());
    OK(cusolverDnXpotrf_bufferSize(handle, params, uplo, N, type_of<T>, wide, wide.ld, type_of<T>, &bytes, &host_bytes));
    OK(cusolverDnXpotrf(handle, params, uplo, N, type_of<T>, wide, wide.ld, type_of<T>, WORK_BYTES, info) || outcome());
    Matrix l = stored(factor);
    OK(TYPED(cusolverDn, potrs)(handle, uplo, N, 2, factor, factor.ld, x, x.ld, info));
    OK(cusolverDnXpotrs(handle, params, uplo, N, 2, type_of<T>, wide, wide.ld, type_of<T>, y, y.ld, info));
    EXPECT(near<T>(l * l.adjoint(), a) && near<T>(a * x.get(), b) && near<T>(a * y.get(), b));

    OK(cusolverDnXtrtri_bufferSize(handle, uplo, CUBLAS_DIAG_NON_UNIT, N, type_of<T>, wide, wide.ld, &bytes, &host_bytes));
    OK(cusolverDnXtrtri(handle, uplo, CUBLAS_DIAG_NON_UNIT, N, type_of<T>, wide, wide.ld, WORK_BYTES, info));
    OK(TYPED(cusolverDn, potri_bufferSize)(handle, uplo, N, factor, factor.ld, &lwork) || TYPED(cusolverDn, potri)(handle, uplo, N, factor, factor.ld, WORK, info));
    Matrix half = stored(factor), inverse = half + half.adjoint().where([](int i, int j) { return i < j; });
    EXPECT(near<T>(stored(wide) * l, identity(N)) && near<T>(inverse * a, identity(N)));

    OnDevice<T> squared = triangle<T>(uplo == UPPER ? l.adjoint() : l, uplo);
    OK(TYPED(cusolverDn, lauum_bufferSize)(handle, uplo, N, squared, squared.ld, &lwork) || TYPED(cusolverDn, lauum)(handle, uplo, N, squared, squared.ld, WORK, info));
    EXPECT(near<T>(stored(squared), (l.adjoint() * l).lower()));

    Matrix small = positive<T>(4), indefinite = small;
    indefinite(2, 2) = -1;
    std::vector<OnDevice<T>> batch{small, indefinite}, sides{b.corner(4, 1)};
    OK(TYPED(cusolverDn, potrfBatched)(handle, uplo, 4, pointers(batch), 5, info, 2));
    EXPECT(download(info, 2) == Ints({0, 3}));
    OK(TYPED(cusolverDn, potrsBatched)(handle, uplo, 4, 1, pointers(batch), 5, pointers(sides), 4, info, 1));
    EXPECT(near<T>(small * sides[0].get(), b.corner(4, 1)));
  }
}

// Q by its definition.
Matrix reflections(const Matrix &factors, const Matrix &tau) {
  Matrix q = identity(factors.rows), all = factors.lower().with_ones();
  for (int step = 0; step < tau.rows; step++) {
    Matrix v(all.rows, 1, [&](int i, int) { return all(i, step); });
    q = q + (-tau(step, 0) * (q * v)) * v.adjoint();
  }
  return q;
}

template <class T> void qr() {
  for (auto [m, n] : {std::pair(N + 2, N), {4, 7}}) {
    int k = std::min(m, n);
    Matrix a = random<T>(m, n);
    OnDevice<T> factors(a), wide(a), tau(k);
    OK(cusolverDnXgeqrf_bufferSize(handle, params, m, n, type_of<T>, wide, wide.ld, type_of<T>, tau, type_of<T>, &bytes, &host_bytes));
    OK(cusolverDnXgeqrf(handle, params, m, n, type_of<T>, wide, wide.ld, type_of<T>, tau, type_of<T>, WORK_BYTES, info));
    OK(TYPED(cusolverDn, geqrf_bufferSize)(handle, m, n, factors, factors.ld, &lwork) || TYPED(cusolverDn, geqrf)(handle, m, n, factors, factors.ld, tau, WORK, info));
    Matrix q = reflections(factors.get(), tau.get());
    EXPECT(near<T>(q * factors.get().upper(), a) && is_orthonormal<T>(q) && near<T>(wide.get(), factors.get()));
    EXPECT(factors.get()(0, 0).real() * a(0, 0).real() < 0);
    for (auto side : {CUBLAS_SIDE_LEFT, CUBLAS_SIDE_RIGHT})
      for (auto op : {CUBLAS_OP_N, is_complex<T> ? CUBLAS_OP_C : CUBLAS_OP_T}) {
        Matrix c = random<T>(m, 3).after(side);
        OnDevice<T> product(c);
        OK(EITHER(cusolverDn, ormqr_bufferSize, unmqr_bufferSize)(handle, side, op, c.rows, c.columns, k, factors, factors.ld, tau, product, product.ld, &lwork));
        OK(EITHER(cusolverDn, ormqr, unmqr)(handle, side, op, c.rows, c.columns, k, factors, factors.ld, tau, product, product.ld, WORK, info));
        EXPECT(near<T>(product.get(), side == CUBLAS_SIDE_LEFT ? q.after(op) * c : c * q.after(op)));
      }
    OK(EITHER(cusolverDn, orgqr_bufferSize, ungqr_bufferSize)(handle, m, k, k, factors, factors.ld, tau, &lwork));
    OK(EITHER(cusolverDn, orgqr, ungqr)(handle, m, k, k, factors, factors.ld, tau, WORK, info));
    EXPECT(near<T>(factors.get().corner(m, k), q.corner(m, k)));
  }
}

template <class T> bool is_svd(const Matrix &a, const Matrix &u, const Matrix &s, const Matrix &v) {
  for (int at = 0; at < s.rows; at++) EXPECT(s(at, 0).real() >= (at + 1 < s.rows ? s(at + 1, 0).real() : 0));
  return is_orthonormal<T>(u) && is_orthonormal<T>(v) && near<T>(u.corner(u.rows, s.rows) * diagonal(s) * v.corner(v.rows, s.rows).adjoint(), a);
}

template <class T> void svd() {
  const int m = 9, n = 6;
  // Its rank is 4.
  Matrix a = random<T>(m, 4) * random<T>(4, n);
  for (signed char job : {'A', 'S', 'O'}) {
    OnDevice<T> given(a), u(m, job == 'A' ? m : n), vt(n, n);
    OnDevice<Real<T>> s(n), alone(n), spare(n);
    OK(TYPED(cusolverDn, gesvd_bufferSize)(handle, m, n, &lwork));
    OK(TYPED(cusolverDn, gesvd)(handle, job, 'A', m, n, given, given.ld, s, u, u.ld, vt, vt.ld, WORK, spare, info) || outcome());
    EXPECT(is_svd<T>(a, (job == 'O' ? given : u).get(), s.get(), vt.get().adjoint()));
    OnDevice<T> again(a);
    auto type = type_of<T>, real = type_of<Real<T>>;
    OK(cusolverDnXgesvd_bufferSize(handle, params, 'N', 'N', m, n, type, again, again.ld, real, alone, type, u, u.ld, type, vt, vt.ld, type, &bytes, &host_bytes));
    OK(cusolverDnXgesvd(handle, params, 'N', 'N', m, n, type, again, again.ld, real, alone, type, u, u.ld, type, vt, vt.ld, type, WORK_BYTES, info));
    EXPECT(near<T>(alone.get(), s.get()));
  }

  gesvdjInfo_t settings;
  OK(cusolverDnCreateGesvdjInfo(&settings));
  Matrix flat = random<T>(n, m), pair = random<T>(n, 2 * m);
  for (int is_thin : {0, 1}) {
    OnDevice<T> given(flat), u(n, n), v(m, is_thin ? n : m);
    OnDevice<Real<T>> s(n);
    double residual;
    OK(TYPED(cusolverDn, gesvdj_bufferSize)(handle, VECTORS, is_thin, n, m, given, given.ld, s, u, u.ld, v, v.ld, &lwork, settings));
    OK(TYPED(cusolverDn, gesvdj)(handle, VECTORS, is_thin, n, m, given, given.ld, s, u, u.ld, v, v.ld, WORK, info, settings) || outcome());
    OK(cusolverDnXgesvdjGetResidual(handle, settings, &residual));
    EXPECT(is_svd<T>(flat, u.get(), s.get(), v.get()) && residual < 1e-4);
  }
  OnDevice<T> given(pair), u(n, 2 * n), v(m, 2 * m);
  OnDevice<Real<T>> s(2 * n);
  OK(TYPED(cusolverDn, gesvdjBatched_bufferSize)(handle, VECTORS, n, m, given, given.ld, s, u, u.ld, v, v.ld, &lwork, settings, 2));
  OK(TYPED(cusolverDn, gesvdjBatched)(handle, VECTORS, n, m, given, given.ld, s, u, u.ld, v, v.ld, WORK, info, settings, 2));
  auto second = [](const Matrix &both) { return Matrix(both.rows, both.columns / 2, [&](int i, int j) { return both(i, j + both.columns / 2); }); };
  EXPECT(download(info, 2) == Ints({0, 0}) && is_svd<T>(second(pair), second(u.get()), second(s.get().after(1)).after(1), second(v.get())));
}

template <class T> void eigen() {
  const int n = 7;
  Matrix a = positive<T>(n) + Z(-3 * n) * identity(n), b = positive<T>(n);
  syevjInfo_t settings;
  OK(cusolverDnCreateSyevjInfo(&settings));
  for (auto uplo : {LOWER, UPPER}) {
    OnDevice<Real<T>> w(n), some(n);
    for (int way = 0; way < 5; way++) {
      OnDevice<T> v = triangle<T>(a, uplo);
      auto type = type_of<T>, real = type_of<Real<T>>;
      OK(cudaMemset(w, 0, n * sizeof(Real<T>)));
      if (way == 0) {
        OK(EITHER(cusolverDn, syevd_bufferSize, heevd_bufferSize)(handle, VECTORS, uplo, n, v, v.ld, w, &lwork));
        OK(EITHER(cusolverDn, syevd, heevd)(handle, VECTORS, uplo, n, v, v.ld, w, WORK, info));
      } else if (way == 1) {
        OK(EITHER(cusolverDn, syevj_bufferSize, heevj_bufferSize)(handle, VECTORS, uplo, n, v, v.ld, w, &lwork, settings));
        OK(EITHER(cusolverDn, syevj, heevj)(handle, VECTORS, uplo, n, v, v.ld, w, WORK, info, settings));
      } else if (way == 2) {
        OK(EITHER(cusolverDn, syevjBatched_bufferSize, heevjBatched_bufferSize)(handle, VECTORS, uplo, n, v, v.ld, w, &lwork, settings, 1));
        OK(EITHER(cusolverDn, syevjBatched, heevjBatched)(handle, VECTORS, uplo, n, v, v.ld, w, WORK, info, settings, 1));
      } else if (way == 3) {
        OK(cusolverDnXsyevBatched_bufferSize(handle, params, VECTORS, uplo, n, type, v, v.ld, real, w, type, &bytes, &host_bytes, 1));
        OK(cusolverDnXsyevBatched(handle, params, VECTORS, uplo, n, type, v, v.ld, real, w, type, WORK_BYTES, info, 1));
      } else {
        OK(cusolverDnXsyevd_bufferSize(handle, params, VECTORS, uplo, n, type, v, v.ld, real, w, type, &bytes, &host_bytes));
        OK(cusolverDnXsyevd(handle, params, VECTORS, uplo, n, type, v, v.ld, real, w, type, WORK_BYTES, info));
      }
      EXPECT(!outcome() && is_orthonormal<T>(v.get()) && near<T>(a * v.get(), v.get() * diagonal(w.get())));
    }
    Matrix all = w.get();
    for (int at = 1; at < n; at++) EXPECT(all(at, 0).real() > all(at - 1, 0).real());

    // The third to the fifth, by their places and by their values.
    Real<T> low = (all(1, 0) + all(2, 0)).real() / 2, high = (all(4, 0) + all(5, 0)).real() / 2;
    for (auto range : {CUSOLVER_EIG_RANGE_I, CUSOLVER_EIG_RANGE_V}) {
      OnDevice<T> v = triangle<T>(a, uplo);
      int found;
      OK(EITHER(cusolverDn, syevdx_bufferSize, heevdx_bufferSize)(handle, VECTORS, range, uplo, n, v, v.ld, low, high, 3, 5, &found, some, &lwork));
      OK(EITHER(cusolverDn, syevdx, heevdx)(handle, VECTORS, range, uplo, n, v, v.ld, low, high, 3, 5, &found, some, WORK, info));
      Matrix wanted(3, 1, [&](int i, int) { return all(i + 2, 0); }), x = v.get().corner(n, 3);
      EXPECT(found == 3 && near<T>(some.get().corner(3, 1), wanted) && near<T>(a * x, x * diagonal(wanted)) && is_orthonormal<T>(x));
    }

    for (auto type : {CUSOLVER_EIG_TYPE_1, CUSOLVER_EIG_TYPE_2, CUSOLVER_EIG_TYPE_3}) {
      OnDevice<T> v = triangle<T>(a, uplo), metric = triangle<T>(b, uplo);
      OK(EITHER(cusolverDn, sygvd_bufferSize, hegvd_bufferSize)(handle, type, VECTORS, uplo, n, v, v.ld, metric, metric.ld, w, &lwork));
      OK(EITHER(cusolverDn, sygvd, hegvd)(handle, type, VECTORS, uplo, n, v, v.ld, metric, metric.ld, w, WORK, info) || outcome());
      Matrix x = v.get(), scaled = x * diagonal(w.get());
      EXPECT(type == 1 ? near<T>(a * x, b * scaled) : near<T>((type == 2 ? a * b : b * a) * x, scaled));
      EXPECT(type == 3 ? near<T>(x * x.adjoint(), b) : near<T>(x.adjoint() * b * x, identity(n)));

      OnDevice<T> again = triangle<T>(a, uplo), same = triangle<T>(b, uplo);
      auto kind = type_of<T>, real = type_of<Real<T>>;
      OK(cusolverDnXsygvd_bufferSize(handle, params, type, VECTORS, uplo, n, kind, again, again.ld, kind, same, same.ld, real, some, kind, &bytes, &host_bytes));
      OK(cusolverDnXsygvd(handle, params, type, VECTORS, uplo, n, kind, again, again.ld, kind, same, same.ld, real, some, kind, WORK_BYTES, info));
      EXPECT(near<T>(some.get(), w.get()));
    }
  }
}

template <class T> void batched() {
  static cublasHandle_t blas;
  if (!blas) OK(cublasCreate(&blas));
  const int n = 5, ld = n + 1;
  Matrix a = random<T>(n, n), b = random<T>(n, 2), tall = a.corner(n, 3);
  std::vector<OnDevice<T>> factors{Matrix(n, n), a}, fresh{identity(n), a}, inverses{{n, n}, {n, n}}, others{{n, n}, {n, n}}, sides{b, b};
  int *pivots = unset<int>(2 * n), fault = 1;
  OK(TYPED(cublas, getrfBatched)(blas, n, pointers(factors), ld, pivots, info, 2));
  EXPECT(download(info, 2) == Ints({1, 0}) && is_lu<T>(a, factors[1].get(), download(pivots + n, n)));
  OK(TYPED(cublas, getrsBatched)(blas, CUBLAS_OP_T, n, 2, pointers(factors) + 1, ld, pivots + n, pointers(sides) + 1, ld, &fault, 1) || fault);
  OK(TYPED(cublas, getriBatched)(blas, n, pointers(factors), ld, pivots, pointers(inverses), ld, info, 2));
  EXPECT(download(info, 2) == Ints({1, 0}));
  OK(TYPED(cublas, matinvBatched)(blas, n, pointers(fresh), ld, pointers(others), ld, info, 2));
  EXPECT(near<T>(a.after(1) * sides[1].get(), b) && near<T>(a * inverses[1].get(), identity(n)) && near<T>(a * others[1].get(), identity(n)));

  std::vector<OnDevice<T>> qr{tall}, tau{OnDevice<T>(3)}, system{tall};
  OK(TYPED(cublas, geqrfBatched)(blas, n, 3, pointers(qr), ld, pointers(tau), &fault, 1) || fault);
  OK(TYPED(cublas, gelsBatched)(blas, CUBLAS_OP_N, n, 3, 2, pointers(system), ld, pointers(sides), ld, &fault, info, 1) || fault || outcome());
  EXPECT(near<T>(reflections(qr[0].get(), tau[0].get()) * qr[0].get().upper(), tall));
  EXPECT(near<T>(tall.adjoint() * tall * sides[0].get().corner(3, 2), tall.adjoint() * b));
}

cusolverSpHandle_t sparse_handle;
cusparseMatDescr_t general;

template <class T> void sparse() {
  const int n = 12;
  // The general one needs pivots: its large elements are off the diagonal.
  Matrix symmetric = positive<T>(n, 0.1), a = random<T>(n, n, 0.15) + Matrix(n, n, [](int i, int j) { return (i + 5) % n == j ? 4 : 0; }), b = random<T>(n, 1);
  Csr<T> csr(a), half(symmetric), singular(Matrix(2, 2, [](int, int) { return 1; }));
  OnDevice<T> right(b), x(n);
  std::vector<T> host_b = download(right.at, n), host_x(n);
  int at;
  for (int reorder : {0, 1}) {
    OK(TYPED(cusolverSp, csrlsvqr)(sparse_handle, n, csr.nnz, general, csr.values, csr.offsets, csr.indices, right, 1e-5, reorder, x, &at));
    EXPECT(at == -1 && near<T>(a * x.get(), b));
    OK(TYPED(cusolverSp, csrlsvchol)(sparse_handle, n, half.nnz, general, half.values, half.offsets, half.indices, right, 1e-5, reorder, x, &at));
    EXPECT(at == -1 && near<T>(symmetric * x.get(), b));
    OK(TYPED(cusolverSp, csrlsvluHost)(sparse_handle, n, csr.nnz, general, csr.host_values.data(), csr.host_offsets.data(), csr.host_indices.data(),
                                      host_b.data(), 1e-5, reorder, host_x.data(), &at));
    EXPECT(at == -1 && near<T>(a * Matrix(n, 1, [&](int i, int) { return widen(host_x[i]); }), b));
  }
  OK(TYPED(cusolverSp, csrlsvqr)(sparse_handle, 2, 4, general, singular.values, singular.offsets, singular.indices, right, 1e-5, 0, x, &at));
  EXPECT(at == 1);

  Matrix tall = a.corner(n, n - 3);
  Csr<T> system(tall);
  csrqrInfo_t steps;
  OK(cusolverSpCreateCsrqrInfo(&steps) || cusolverSpXcsrqrAnalysisBatched(sparse_handle, n, n - 3, system.nnz, general, system.offsets, system.indices, steps));
  OK(TYPED(cusolverSp, csrqrBufferInfoBatched)(sparse_handle, n, n - 3, system.nnz, general, system.values, system.offsets, system.indices, 1, steps, &host_bytes, &bytes));
  OK(TYPED(cusolverSp, csrqrsvBatched)(sparse_handle, n, n - 3, system.nnz, general, system.values, system.offsets, system.indices, right, x, 1, steps, unset<char>(bytes)));
  EXPECT(near<T>(tall.adjoint() * tall * x.get().corner(n - 3, 1), tall.adjoint() * b));
}

// The host's LU gives cusolverRf its first factors, and then the values change.
void refactoring() {
  const int n = 9;
  Matrix a = random<double>(n, n, 0.2) + Matrix(n, n, [](int i, int j) { return (i + 2) % n == j ? 4 : 0; }), b = random<double>(n, 1);
  Csr<double> csr(a), doubled(Z(2) * a);
  int *offsets = csr.host_offsets.data(), *indices = csr.host_indices.data(), counts[2], p[n], q[n], starts[2][n + 1], columns[2][n * n];
  double *values = csr.host_values.data(), factors[2][n * n];
  csrluInfoHost_t steps;
  OK(cusolverSpCreateCsrluInfoHost(&steps) || cusolverSpXcsrluAnalysisHost(sparse_handle, n, csr.nnz, general, offsets, indices, steps));
  OK(cusolverSpDcsrluBufferInfoHost(sparse_handle, n, csr.nnz, general, values, offsets, indices, steps, &bytes, &host_bytes));
  void *work = malloc(host_bytes);
  OK(cusolverSpDcsrluFactorHost(sparse_handle, n, csr.nnz, general, values, offsets, indices, steps, 1, work) || cusolverSpXcsrluNnzHost(sparse_handle, counts, counts + 1, steps));
  OK(cusolverSpDcsrluExtractHost(sparse_handle, p, q, general, factors[0], starts[0], columns[0], general, factors[1], starts[1], columns[1], steps, work));
  Matrix parts[] = {identity(n), Matrix(n, n)};
  for (int part : {0, 1})
    for (int i = 0; i < n; i++)
      for (int at = starts[part][i]; at < starts[part][i + 1]; at++) parts[part](i, columns[part][at]) += factors[part][at];
  EXPECT(near<double>(parts[0].lower() * parts[1].upper(), Matrix(n, n, [&](int i, int j) { return a(p[i], q[j]); })));

  cusolverRfHandle_t rf;
  OnDevice<double> x(b);
  int *rows_order = upload(Ints(p, p + n)), *columns_order = upload(Ints(q, q + n));
  OK(cusolverRfCreate(&rf) || cusolverRfSetMatrixFormat(rf, CUSOLVERRF_MATRIX_FORMAT_CSR, CUSOLVERRF_UNIT_DIAGONAL_ASSUMED_L));
  OK(cusolverRfSetupHost(n, csr.nnz, offsets, indices, values, counts[0], starts[0], columns[0], factors[0], counts[1], starts[1], columns[1], factors[1], p, q, rf));
  OK(cusolverRfAnalyze(rf) || cusolverRfResetValues(n, csr.nnz, csr.offsets, csr.indices, doubled.values, rows_order, columns_order, rf));
  OK(cusolverRfRefactor(rf) || cusolverRfSolve(rf, rows_order, columns_order, 1, unset<double>(n), n, x, n));
  EXPECT(near<double>(Z(2) * a * x.get(), b));
}

// What is left of a matrix of rank 1 falls among the subnormal numbers, and squares of the others overflow or vanish.
template <class T> void extremes() {
  const int n = 140;
  OnDevice<T> ones(Matrix(n, n, [](int, int) { return 1; })), tau(n);
  OK(TYPED(cusolverDn, geqrf_bufferSize)(handle, n, n, ones, ones.ld, &lwork) || TYPED(cusolverDn, geqrf)(handle, n, n, ones, ones.ld, tau, WORK, info));
  OK(EITHER(cusolverDn, orgqr_bufferSize, ungqr_bufferSize)(handle, n, n, n, ones, ones.ld, tau, &lwork));
  OK(EITHER(cusolverDn, orgqr, ungqr)(handle, n, n, n, ones, ones.ld, tau, WORK, info));
  EXPECT(is_orthonormal<T>(ones.get()));
  for (double scale : {1e200, 1e-200}) {
    Matrix a = random<T>(5, 5);
    OnDevice<T> given(Z(scale) * a), u(5, 5), vt(5, 5);
    OnDevice<double> s(5), spare(5);
    OK(TYPED(cusolverDn, gesvd_bufferSize)(handle, 5, 5, &lwork));
    OK(TYPED(cusolverDn, gesvd)(handle, 'A', 'A', 5, 5, given, given.ld, s, u, u.ld, vt, vt.ld, WORK, spare, info) || outcome());
    EXPECT(is_svd<T>(a, u.get(), Z(1 / scale) * s.get(), vt.get().adjoint()));
  }
}

void right() {
  IN_EACH_TYPE(lu), IN_EACH_TYPE(cholesky), IN_EACH_TYPE(qr), IN_EACH_TYPE(svd), IN_EACH_TYPE(eigen), IN_EACH_TYPE(batched);
  extremes<double>(), extremes<cuDoubleComplex>();
  OK(cusolverSpCreate(&sparse_handle) || cusparseCreateMatDescr(&general));
  IN_EACH_TYPE(sparse), refactoring();
}

void factorise(OnDevice<double> a, cublasFillMode_t uplo, int size = 4, bool counts_bytes = false) {
  OK(cusolverDnDpotrf_bufferSize(handle, uplo, size, a, a.ld, &lwork));
  double *work = (double *)unset<char>(counts_bytes ? lwork : lwork * sizeof(double));
  cusolverDnDpotrf(handle, uplo, size, a, std::max(a.ld, size), work, lwork, info);  // BUG: factorise
}

void race() {
  OnDevice<double> a(positive<double>(4));
  OK(cudaDeviceSynchronize() || cusolverDnSetStream(handle, new_stream()));
  factorise(a, LOWER), a.get();
}

void in_two_streams(bool shares) {
  OnDevice<double> a[] = {positive<double>(4), positive<double>(4)};
  OK(cudaDeviceSynchronize() || cusolverDnDpotrf_bufferSize(handle, LOWER, 4, a[0], a[0].ld, &lwork));
  double *work[] = {unset<double>(lwork), unset<double>(lwork)};
  for (int at : {0, 1}) {
    OK(cusolverDnSetStream(handle, new_stream()));
    cusolverDnDpotrf(handle, LOWER, 4, a[at], a[at].ld, work[shares ? 0 : at], lwork, info + at);  // BUG: shared
  }
  OK(cudaDeviceSynchronize());
}

// LAPACK counts pivots from 1.
void pivot() {
  OnDevice<double> a(identity(2)), b(Matrix(2, 1));
  cusolverDnDgetrs(handle, CUBLAS_OP_N, 2, 1, a, a.ld, upload(Ints{0, 1}), b, 2, info);  // BUG: pivot
}

void errors() {
  using T = double;
  OnDevice<T> a(positive<T>(4)), w(4), u(4, 4), v(4, 4);
  lwork = 1 << 20, bytes = host_bytes = 1 << 20;
  SHOW("negative n", cusolverDnDpotrf(handle, LOWER, -1, a, a.ld, WORK, info));
  SHOW("small lda", cusolverDnDgetrf(handle, 4, 4, a, 3, unset<T>(lwork), nullptr, info));
  SHOW("bad uplo", cusolverDnDpotrf(handle, cublasFillMode_t(5), 4, a, a.ld, WORK, info));
  SHOW("bad jobz", cusolverDnDsyevd(handle, cusolverEigMode_t(5), LOWER, 4, a, a.ld, w, WORK, info));
  SHOW("small lwork", cusolverDnDsyevd(handle, VECTORS, LOWER, 4, a, a.ld, w, unset<T>(lwork), 1, info));
  SHOW("wide gesvd", cusolverDnDgesvd(handle, 'A', 'A', 3, 4, a, a.ld, w, u, u.ld, v, v.ld, WORK, nullptr, info));
  SHOW("bad job", cusolverDnDgesvd(handle, 'X', 'A', 4, 4, a, a.ld, w, u, u.ld, v, v.ld, WORK, nullptr, info));
  SHOW("wide Q", cusolverDnDorgqr(handle, 3, 4, 3, a, a.ld, w, WORK, info));
  SHOW("other type", cusolverDnXpotrf(handle, params, LOWER, 4, CUDA_R_64F, a, a.ld, CUDA_R_32F, WORK_BYTES, info));
  SHOW("null handle", cusolverDnDpotrf(nullptr, LOWER, 4, a, a.ld, WORK, info));
}

int main(int argc, char **argv) {
  OK(cusolverDnCreate(&handle) || cusolverDnCreateParams(&params));
  info = unset<int>(2);
  return run_mode(argc, argv, {
    {"right", right}, {"errors", errors}, {"race", race}, {"pivot", pivot},
    {"shared-work", [] { in_two_streams(true); }}, {"own-work", [] { in_two_streams(false); }},
    {"other-triangle", [] { factorise(triangle<double>(identity(4), false), UPPER); }},
    {"vast", [] { factorise(identity(4), LOWER, 1 << 30); }},
    {"small-work", [] { factorise(identity(4), LOWER, 4, true); }},
  });
}
