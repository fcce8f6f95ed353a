/* Stand-in for ZLUDA's cuBLAS, cuBLASLt, cuSPARSE, cuFFT and cuDNN, which computes on the processor.
 * It is compiled against NVIDIA's own headers, so that they vouch for each signature and constant.
 * $FAULT is "LIBRARY wrong", "LIBRARY hang" or "LIBRARY crash". cuFFT refuses, as ZLUDA's does,
 * unless it is "cufft works". */
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cudnn.h>
#include <cufft.h>
#include <cusparse.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REQUIRE(condition) if (!(condition)) return 7
#define WORKSPACE 4096
_Static_assert(sizeof(cublasLtMatmulHeuristicResult_t) == 12 * 8, "the caller's buffer");
_Static_assert(sizeof(cudnnConvolutionFwdAlgoPerf_t) == 12 * 4, "the caller's buffer");

typedef struct { int64_t n[4]; const void *data[3]; } Thing;
static int make(void *out, Thing thing) { *(Thing **)out = memcpy(malloc(sizeof thing), &thing, sizeof thing); return 0; }
#define N(handle) (((Thing *)(handle))->n)
#define DATA(handle) (((Thing *)(handle))->data)

static int is(const char *library, const char *kind) {
  char text[64];
  snprintf(text, sizeof text, "%s %s", library, kind);
  return getenv("FAULT") && !strcmp(getenv("FAULT"), text);
}
static int finish(const char *library, float *result) {
  while (is(library, "hang")) sleep(1);
  if (is(library, "crash")) _exit(3);
  result[5] += is(library, "wrong");
  return 0;
}
static void product(int m, int n, int k, float alpha, const float *a, int lda, const float *b, int ldb, float beta, float *c, int ldc) {
  for (int i = 0; i < m; i++)
    for (int j = 0; j < n; j++) {
      float sum = 0;
      for (int l = 0; l < k; l++) sum += a[i + l * lda] * b[l + j * ldb];
      c[i + j * ldc] = alpha * sum + beta * c[i + j * ldc];
    }
}

cublasStatus_t cublasCreate_v2(cublasHandle_t *out) { return make(out, (Thing){0}); }
cublasStatus_t cublasSgemm_v2(cublasHandle_t h, cublasOperation_t ta, cublasOperation_t tb, int m, int n, int k, const float *alpha,
                              const float *a, int lda, const float *b, int ldb, const float *beta, float *c, int ldc) {
  if (is("cublas", "refuses")) return CUBLAS_STATUS_NOT_SUPPORTED;
  REQUIRE(h && ta == CUBLAS_OP_N && tb == CUBLAS_OP_N);
  product(m, n, k, *alpha, a, lda, b, ldb, *beta, c, ldc);
  return finish("cublas", c);
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *out) { return is("cublaslt", "refuses") ? CUBLAS_STATUS_NOT_SUPPORTED : make(out, (Thing){0}); }
cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *out) { return make(out, (Thing){0}); }
cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *out, cublasComputeType_t compute, cudaDataType_t scale) {
  REQUIRE(compute == CUBLAS_COMPUTE_32F && scale == CUDA_R_32F);
  return make(out, (Thing){0});
}
cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *out, cudaDataType type, uint64_t rows, uint64_t columns, int64_t ld) {
  REQUIRE(type == CUDA_R_32F);
  return make(out, (Thing){{rows, columns, ld}});
}
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t h, cublasLtMatmulDesc_t how, cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d, cublasLtMatmulPreference_t preference, int most,
                                              cublasLtMatmulHeuristicResult_t found[], int *count) {
  REQUIRE(preference && most == 1 && N(a)[1] == N(b)[0] && N(a)[0] == N(d)[0] && N(b)[1] == N(d)[1]);
  found[0] = (cublasLtMatmulHeuristicResult_t){{{42}}, WORKSPACE};
  *count = 1;
  return 0;
}
cublasStatus_t cublasLtMatmul(cublasLtHandle_t h, cublasLtMatmulDesc_t how, const void *alpha, const void *a, cublasLtMatrixLayout_t la,
                              const void *b, cublasLtMatrixLayout_t lb, const void *beta, const void *c, cublasLtMatrixLayout_t lc, void *d,
                              cublasLtMatrixLayout_t ld, const cublasLtMatmulAlgo_t *algorithm, void *work, size_t size, cudaStream_t stream) {
  REQUIRE(algorithm && algorithm->data[0] == 42 && work && size == WORKSPACE && !stream && c == d);
  product(N(la)[0], N(lb)[1], N(la)[1], *(float *)alpha, a, N(la)[2], b, N(lb)[2], *(float *)beta, d, N(ld)[2]);
  return finish("cublaslt", d);
}

cusparseStatus_t cusparseCreate(cusparseHandle_t *out) { return is("cusparse", "refuses") ? CUSPARSE_STATUS_NOT_SUPPORTED : make(out, (Thing){0}); }
cusparseStatus_t cusparseCreateConstCoo(cusparseConstSpMatDescr_t *out, int64_t rows, int64_t columns, int64_t count, const void *down,
                                        const void *across, const void *values, cusparseIndexType_t index, cusparseIndexBase_t base, cudaDataType type) {
  REQUIRE(index == CUSPARSE_INDEX_32I && base == CUSPARSE_INDEX_BASE_ZERO && type == CUDA_R_32F);
  return make(out, (Thing){{rows, columns, count}, {down, across, values}});
}
cusparseStatus_t cusparseCreateDnMat(cusparseDnMatDescr_t *out, int64_t rows, int64_t columns, int64_t ld, void *values, cudaDataType type,
                                     cusparseOrder_t order) {
  REQUIRE(type == CUDA_R_32F && order == CUSPARSE_ORDER_COL);
  return make(out, (Thing){{rows, columns, ld}, {values}});
}
#define SPMM cusparseHandle_t h, cusparseOperation_t ta, cusparseOperation_t tb, const void *alpha, cusparseConstSpMatDescr_t a, \
             cusparseConstDnMatDescr_t b, const void *beta, cusparseDnMatDescr_t c, cudaDataType type, cusparseSpMMAlg_t algorithm
cusparseStatus_t cusparseSpMM_bufferSize(SPMM, size_t *size) { *size = WORKSPACE; return 0; }
cusparseStatus_t cusparseSpMM_preprocess(SPMM, void *work) { memset(work, 1, WORKSPACE); return 0; }
cusparseStatus_t cusparseSpMM(SPMM, void *work) {
  REQUIRE(ta == CUSPARSE_OPERATION_NON_TRANSPOSE && tb == ta && type == CUDA_R_32F && algorithm == CUSPARSE_SPMM_ALG_DEFAULT);
  REQUIRE(N(a)[1] == N(b)[0] && N(a)[0] == N(c)[0]);
  float *dense = calloc(N(a)[0] * N(a)[1], 4);
  for (int e = 0; e < N(a)[2]; e++) dense[((int *)DATA(a)[0])[e] + N(a)[0] * ((int *)DATA(a)[1])[e]] = ((float *)DATA(a)[2])[e];
  product(N(c)[0], N(c)[1], N(b)[0], *(float *)alpha, dense, N(a)[0], DATA(b)[0], N(b)[2], *(float *)beta, (float *)DATA(c)[0], N(c)[2]);
  return finish("cusparse", (float *)DATA(c)[0]);
}

cufftResult cufftPlan1d(cufftHandle *plan, int count, cufftType type, int batch) {
  REQUIRE(type == CUFFT_C2C && batch == 1);
  *plan = count;
  return is("cufft", "works") ? CUFFT_SUCCESS : CUFFT_NOT_SUPPORTED;
}
cufftResult cufftExecC2C(cufftHandle count, cufftComplex *in, cufftComplex *out, int direction) {
  REQUIRE(direction == CUFFT_FORWARD);
  for (int k = 0; k < count; k++) {
    out[k].x = out[k].y = 0;
    for (int n = 0; n < count; n++) {
      double angle = -2 * M_PI * k * n / count;
      out[k].x += in[n].x * cos(angle) - in[n].y * sin(angle), out[k].y += in[n].x * sin(angle) + in[n].y * cos(angle);
    }
  }
  return 0;
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *out) { return is("cudnn", "refuses") ? CUDNN_STATUS_NOT_SUPPORTED : make(out, (Thing){0}); }
cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t *out) { return make(out, (Thing){0}); }
cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t *out) { return make(out, (Thing){0}); }
cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t *out) { return make(out, (Thing){0}); }
cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t t, cudnnTensorFormat_t format, cudnnDataType_t type, int n, int c, int h, int w) {
  REQUIRE(format == CUDNN_TENSOR_NCHW && type == CUDNN_DATA_FLOAT);
  *(Thing *)t = (Thing){{n, c, h, w}};
  return 0;
}
cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t f, cudnnDataType_t type, cudnnTensorFormat_t format, int k, int c, int h, int w) {
  return cudnnSetTensor4dDescriptor((void *)f, format, type, k, c, h, w);
}
cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t how, int ph, int pw, int u, int v, int dh, int dw,
                                              cudnnConvolutionMode_t mode, cudnnDataType_t type) {
  REQUIRE(ph * pw * u * v * dh * dw == 1 && mode == CUDNN_CROSS_CORRELATION && type == CUDNN_DATA_FLOAT);
  return 0;
}
#define CONVOLUTION cudnnHandle_t h, const cudnnTensorDescriptor_t x, const cudnnFilterDescriptor_t w, const cudnnConvolutionDescriptor_t how, \
                    const cudnnTensorDescriptor_t y
cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(CONVOLUTION, const int most, int *count, cudnnConvolutionFwdAlgoPerf_t *found) {
  REQUIRE(most == 1 && N(x)[1] == N(w)[1] && N(y)[1] == N(w)[0]);
  *found = (cudnnConvolutionFwdAlgoPerf_t){CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD};
  *count = 1;
  return 0;
}
cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(CONVOLUTION, cudnnConvolutionFwdAlgo_t algorithm, size_t *size) { *size = WORKSPACE; return 0; }
cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t h, const void *alpha, const cudnnTensorDescriptor_t tx, const void *x,
                                      const cudnnFilterDescriptor_t tw, const void *w, const cudnnConvolutionDescriptor_t how,
                                      cudnnConvolutionFwdAlgo_t algorithm, void *work, size_t size, const void *beta,
                                      const cudnnTensorDescriptor_t ty, void *y) {
  REQUIRE(algorithm == CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD && work && size == WORKSPACE && *(float *)alpha == 1 && !*(float *)beta);
  int channels = N(tx)[1], filters = N(ty)[1], side = N(tx)[2];
  for (int o = 0; o < N(ty)[0] * filters * side * side; o++) {
    float sum = 0;
    for (int t = 0; t < channels * 9; t++) {
      int row = o / side % side + t / 3 % 3 - 1, column = o % side + t % 3 - 1, image = o / side / side / filters;
      if (row >= 0 && row < side && column >= 0 && column < side)
        sum += ((float *)x)[((image * channels + t / 9) * side + row) * side + column] * ((float *)w)[o / side / side % filters * channels * 9 + t];
    }
    ((float *)y)[o] = sum;
  }
  return finish("cudnn", y);
}
