// HIP's host interface, as calls of CUDA's runtime.
#pragma once

#include <cuda_runtime.h>
#include <hip/detail/lanes.h>
#include <stdio.h>

#define hipError_t cudaError_t
#define hipStream_t cudaStream_t
#define hipEvent_t cudaEvent_t
#define hipGraph_t cudaGraph_t
#define hipGraphExec_t cudaGraphExec_t
#define hipGraphNode_t cudaGraphNode_t
#define hipMemPool_t cudaMemPool_t
#define hipArray_t cudaArray_t
#define hipTextureObject_t cudaTextureObject_t
#define hipSurfaceObject_t cudaSurfaceObject_t
#define hipMemcpyKind cudaMemcpyKind
#define hipFuncAttributes cudaFuncAttributes
#define hipFuncAttribute cudaFuncAttribute
#define hipChannelFormatDesc cudaChannelFormatDesc
#define hipResourceDesc cudaResourceDesc
#define hipTextureDesc cudaTextureDesc
#define hipPitchedPtr cudaPitchedPtr
#define hipExtent cudaExtent
#define hipPos cudaPos
#define hipKernelNodeParams cudaKernelNodeParams
#define hipMemsetParams cudaMemsetParams
#define hipHostFn_t cudaHostFn_t
#define hipStreamCaptureStatus cudaStreamCaptureStatus
#define hipStreamCaptureMode cudaStreamCaptureMode
#define hipStreamCallback_t cudaStreamCallback_t
#define hipMemcpy3DParms cudaMemcpy3DParms
#define hipHostNodeParams cudaHostNodeParams
#define hipMemoryAdvise cudaMemoryAdvise
#define hipMemPoolProps cudaMemPoolProps

#define hipSuccess cudaSuccess
#define hipErrorInvalidValue cudaErrorInvalidValue
#define hipErrorInvalidDevice cudaErrorInvalidDevice
#define hipErrorNoDevice cudaErrorNoDevice
#define hipErrorNotReady cudaErrorNotReady
#define hipErrorNotSupported cudaErrorNotSupported
#define hipErrorUnknown cudaErrorUnknown
#define hipErrorMemoryAllocation cudaErrorMemoryAllocation
#define hipErrorInvalidConfiguration cudaErrorInvalidConfiguration
#define hipErrorLaunchFailure cudaErrorLaunchFailure
#define hipErrorPeerAccessAlreadyEnabled cudaErrorPeerAccessAlreadyEnabled
#define hipMemcpyHostToHost cudaMemcpyHostToHost
#define hipMemcpyHostToDevice cudaMemcpyHostToDevice
#define hipMemcpyDeviceToHost cudaMemcpyDeviceToHost
#define hipMemcpyDeviceToDevice cudaMemcpyDeviceToDevice
#define hipMemcpyDefault cudaMemcpyDefault
#define hipStreamDefault cudaStreamDefault
#define hipStreamNonBlocking cudaStreamNonBlocking
#define hipStreamPerThread cudaStreamPerThread
#define hipStreamCaptureModeGlobal cudaStreamCaptureModeGlobal
#define hipEventDefault cudaEventDefault
#define hipEventBlockingSync cudaEventBlockingSync
#define hipEventDisableTiming cudaEventDisableTiming
#define hipHostRegisterDefault cudaHostRegisterDefault
#define hipHostRegisterMapped cudaHostRegisterMapped
#define hipMemAttachGlobal cudaMemAttachGlobal
#define hipFuncAttributeMaxDynamicSharedMemorySize cudaFuncAttributeMaxDynamicSharedMemorySize
#define hipFuncAttributePreferredSharedMemoryCarveout cudaFuncAttributePreferredSharedMemoryCarveout
#define hipFuncCachePreferShared cudaFuncCachePreferShared
#define hipFuncCachePreferL1 cudaFuncCachePreferL1
#define hipLimitStackSize cudaLimitStackSize
#define hipLimitMallocHeapSize cudaLimitMallocHeapSize
#define hipLimitPrintfFifoSize cudaLimitPrintfFifoSize
#define hipResourceTypeArray cudaResourceTypeArray
#define hipResourceTypeLinear cudaResourceTypeLinear
#define hipResourceTypePitch2D cudaResourceTypePitch2D
#define hipAddressModeWrap cudaAddressModeWrap
#define hipAddressModeClamp cudaAddressModeClamp
#define hipFilterModePoint cudaFilterModePoint
#define hipFilterModeLinear cudaFilterModeLinear
#define hipReadModeElementType cudaReadModeElementType
#define hipChannelFormatKindFloat cudaChannelFormatKindFloat
#define hipChannelFormatKindSigned cudaChannelFormatKindSigned
#define hipChannelFormatKindUnsigned cudaChannelFormatKindUnsigned
#define hipErrorInvalidDeviceFunction cudaErrorInvalidDeviceFunction
#define hipErrorInvalidDevicePointer cudaErrorInvalidDevicePointer
#define hipErrorInvalidMemcpyDirection cudaErrorInvalidMemcpyDirection
#define hipErrorInvalidSymbol cudaErrorInvalidSymbol
#define hipErrorInvalidResourceHandle cudaErrorInvalidResourceHandle
#define hipErrorInvalidPitchValue cudaErrorInvalidPitchValue
#define hipErrorIllegalAddress cudaErrorIllegalAddress
#define hipErrorLaunchOutOfResources cudaErrorLaunchOutOfResources
#define hipErrorCooperativeLaunchTooLarge cudaErrorCooperativeLaunchTooLarge
#define hipErrorAssert cudaErrorAssert
#define hipStreamCaptureModeThreadLocal cudaStreamCaptureModeThreadLocal
#define hipStreamCaptureModeRelaxed cudaStreamCaptureModeRelaxed
#define hipStreamCaptureStatusNone cudaStreamCaptureStatusNone
#define hipStreamCaptureStatusActive cudaStreamCaptureStatusActive
#define hipMemAttachHost cudaMemAttachHost
#define hipMemoryTypeHost cudaMemoryTypeHost
#define hipMemoryTypeDevice cudaMemoryTypeDevice
#define hipMemoryTypeManaged cudaMemoryTypeManaged
#define hipMemAdviseSetReadMostly cudaMemAdviseSetReadMostly
#define hipMemAdviseSetPreferredLocation cudaMemAdviseSetPreferredLocation
#define hipMemAdviseSetAccessedBy cudaMemAdviseSetAccessedBy
#define hipCpuDeviceId cudaCpuDeviceId
#define hipMemPoolAttrReleaseThreshold cudaMemPoolAttrReleaseThreshold

#define hipErrorOutOfMemory cudaErrorMemoryAllocation
#define hipErrorInvalidHandle cudaErrorInvalidResourceHandle
#define make_hipExtent make_cudaExtent
#define make_hipPitchedPtr make_cudaPitchedPtr
#define make_hipPos make_cudaPos
#define hipDeviceAttribute_t cudaDeviceAttr
#define hipPointerAttribute_t cudaPointerAttributes
#define hipCreateChannelDesc cudaCreateChannelDesc
#define hipGetErrorString cudaGetErrorString
#define hipGetErrorName cudaGetErrorName
#define hipDeviceAttributeMultiprocessorCount cudaDevAttrMultiProcessorCount
#define hipHostMallocDefault cudaHostAllocDefault
#define hipHostMallocPortable cudaHostAllocPortable
#define hipHostMallocMapped cudaHostAllocMapped
#define hipHostMallocWriteCombined cudaHostAllocWriteCombined
#define hipDeviceAttributeWarpSize cudaDevAttrWarpSize
#define hipDeviceAttributeMaxThreadsPerBlock cudaDevAttrMaxThreadsPerBlock
#define hipDeviceAttributeMaxThreadsPerMultiProcessor cudaDevAttrMaxThreadsPerMultiProcessor
#define hipDeviceAttributeMaxSharedMemoryPerBlock cudaDevAttrMaxSharedMemoryPerBlock
#define hipDeviceAttributeCooperativeLaunch cudaDevAttrCooperativeLaunch
#define hipDeviceAttributeManagedMemory cudaDevAttrManagedMemory
#define hipDeviceAttributeClockRate cudaDevAttrClockRate
#define hipDeviceAttributeL2CacheSize cudaDevAttrL2CacheSize
#define hipDeviceAttributeComputeCapabilityMajor cudaDevAttrComputeCapabilityMajor
#define hipDeviceAttributeComputeCapabilityMinor cudaDevAttrComputeCapabilityMinor
#define hipDeviceAttributeMaxGridDimX cudaDevAttrMaxGridDimX
#define hipDeviceAttributeMaxBlockDimX cudaDevAttrMaxBlockDimX
#define hipDeviceAttributeMaxBlockDimY cudaDevAttrMaxBlockDimY
#define hipDeviceAttributeMaxBlockDimZ cudaDevAttrMaxBlockDimZ
#define hipDeviceAttributeMaxGridDimY cudaDevAttrMaxGridDimY
#define hipDeviceAttributeMaxGridDimZ cudaDevAttrMaxGridDimZ
#define hipDeviceAttributeMaxRegistersPerBlock cudaDevAttrMaxRegistersPerBlock
#define hipDeviceAttributeMaxSharedMemoryPerMultiprocessor \
  cudaDevAttrMaxSharedMemoryPerMultiprocessor
#define hipDeviceAttributeMemoryPoolsSupported cudaDevAttrMemoryPoolsSupported

#define HIP_SYMBOL(name) name
using hipDevice_t = int;
using hipDeviceptr_t = void*;

struct hipDeviceProp_t : cudaDeviceProp {
  char gcnArchName[256];
  int warpSize, clockRate, memoryClockRate, computeMode;
  size_t maxSharedMemoryPerMultiProcessor;
};

inline cudaError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int device) {
  *properties = hipDeviceProp_t();
  const cudaError_t error = cudaGetDeviceProperties(properties, device);
  if (error) return error;
  snprintf(properties->gcnArchName, sizeof properties->gcnArchName, "sm_%d%d", properties->major,
           properties->minor);
  properties->warpSize = warpSize;
  properties->maxSharedMemoryPerMultiProcessor = properties->sharedMemPerMultiprocessor;
  cudaDeviceGetAttribute(&properties->clockRate, cudaDevAttrClockRate, device);
  cudaDeviceGetAttribute(&properties->memoryClockRate, cudaDevAttrMemoryClockRate, device);
  return cudaDeviceGetAttribute(&properties->computeMode, cudaDevAttrComputeMode, device);
}
// `warpSize` is now a macro, so CUDA's member of that name cannot be reached. Our struct declares
// the member again, and replaces CUDA's.
#define cudaDeviceProp hipDeviceProp_t
#undef cudaGetDeviceProperties
#define cudaGetDeviceProperties hipGetDeviceProperties

#define hipGetLastError cudaGetLastError
#define hipPeekAtLastError cudaPeekAtLastError
#define hipDriverGetVersion cudaDriverGetVersion
#define hipRuntimeGetVersion cudaRuntimeGetVersion
#define hipGetDevice cudaGetDevice
#define hipSetDevice cudaSetDevice
#define hipSetDeviceFlags cudaSetDeviceFlags
#define hipGetDeviceCount cudaGetDeviceCount
#define hipDeviceGetAttribute cudaDeviceGetAttribute
#define hipDeviceSynchronize cudaDeviceSynchronize
#define hipDeviceReset cudaDeviceReset
#define hipDeviceGetLimit cudaDeviceGetLimit
#define hipDeviceSetLimit cudaDeviceSetLimit
#define hipDeviceSetCacheConfig cudaDeviceSetCacheConfig
#define hipDeviceCanAccessPeer cudaDeviceCanAccessPeer
#define hipDeviceEnablePeerAccess cudaDeviceEnablePeerAccess
#define hipDeviceDisablePeerAccess cudaDeviceDisablePeerAccess
#define hipDeviceGetStreamPriorityRange cudaDeviceGetStreamPriorityRange
#define hipMalloc cudaMalloc
#define hipMallocAsync cudaMallocAsync
#define hipMallocManaged cudaMallocManaged
#define hipMallocPitch cudaMallocPitch
#define hipMalloc3D cudaMalloc3D
#define hipMallocArray cudaMallocArray
#define hipHostAlloc cudaHostAlloc
#define hipHostRegister cudaHostRegister
#define hipHostUnregister cudaHostUnregister
#define hipHostGetDevicePointer cudaHostGetDevicePointer
#define hipFree cudaFree
#define hipFreeAsync cudaFreeAsync
#define hipFreeArray cudaFreeArray
#define hipFreeHost cudaFreeHost
#define hipMemGetInfo cudaMemGetInfo
#define hipPointerGetAttributes cudaPointerGetAttributes
#define hipMemcpy cudaMemcpy
#define hipMemcpyAsync cudaMemcpyAsync
#define hipMemcpy2D cudaMemcpy2D
#define hipMemcpy2DAsync cudaMemcpy2DAsync
#define hipMemcpy2DToArray cudaMemcpy2DToArray
#define hipMemcpy3D cudaMemcpy3D
#define hipMemcpyPeer cudaMemcpyPeer
#define hipMemcpyPeerAsync cudaMemcpyPeerAsync
#define hipMemcpyToSymbol cudaMemcpyToSymbol
#define hipMemcpyToSymbolAsync cudaMemcpyToSymbolAsync
#define hipMemcpyFromSymbol cudaMemcpyFromSymbol
#define hipMemcpyFromSymbolAsync cudaMemcpyFromSymbolAsync
#define hipGetSymbolAddress cudaGetSymbolAddress
#define hipGetSymbolSize cudaGetSymbolSize
#define hipMemset cudaMemset
#define hipMemsetAsync cudaMemsetAsync
#define hipMemset2D cudaMemset2D
#define hipStreamCreate cudaStreamCreate
#define hipStreamCreateWithFlags cudaStreamCreateWithFlags
#define hipStreamCreateWithPriority cudaStreamCreateWithPriority
#define hipStreamDestroy cudaStreamDestroy
#define hipStreamSynchronize cudaStreamSynchronize
#define hipStreamQuery cudaStreamQuery
#define hipStreamWaitEvent cudaStreamWaitEvent
#define hipStreamAddCallback cudaStreamAddCallback
#define hipStreamBeginCapture cudaStreamBeginCapture
#define hipStreamEndCapture cudaStreamEndCapture
#define hipEventCreate cudaEventCreate
#define hipEventCreateWithFlags cudaEventCreateWithFlags
#define hipEventDestroy cudaEventDestroy
#define hipEventRecord cudaEventRecord
#define hipEventSynchronize cudaEventSynchronize
#define hipEventQuery cudaEventQuery
#define hipEventElapsedTime cudaEventElapsedTime
#define hipLaunchKernel cudaLaunchKernel
#define hipLaunchCooperativeKernel cudaLaunchCooperativeKernel
#define hipLaunchHostFunc cudaLaunchHostFunc
#define hipFuncGetAttributes cudaFuncGetAttributes
#define hipFuncSetAttribute cudaFuncSetAttribute
#define hipFuncSetCacheConfig cudaFuncSetCacheConfig
#define hipOccupancyMaxActiveBlocksPerMultiprocessor cudaOccupancyMaxActiveBlocksPerMultiprocessor
#define hipOccupancyMaxPotentialBlockSize cudaOccupancyMaxPotentialBlockSize
#define hipGraphCreate cudaGraphCreate
#define hipGraphDestroy cudaGraphDestroy
#define hipGraphLaunch cudaGraphLaunch
#define hipGraphExecDestroy cudaGraphExecDestroy
#define hipGraphAddKernelNode cudaGraphAddKernelNode
#define hipGraphAddMemcpyNode1D cudaGraphAddMemcpyNode1D
#define hipGraphAddMemsetNode cudaGraphAddMemsetNode
#define hipCreateTextureObject cudaCreateTextureObject
#define hipDestroyTextureObject cudaDestroyTextureObject
#define hipMallocFromPoolAsync cudaMallocFromPoolAsync
#define hipMemPoolCreate cudaMemPoolCreate
#define hipMemPoolDestroy cudaMemPoolDestroy
#define hipMemPoolSetAttribute cudaMemPoolSetAttribute
#define hipMemPoolTrimTo cudaMemPoolTrimTo
#define hipDeviceGetDefaultMemPool cudaDeviceGetDefaultMemPool
#define hipMemset2DAsync cudaMemset2DAsync
#define hipMemset3D cudaMemset3D
#define hipMemset3DAsync cudaMemset3DAsync
#define hipMemcpy3DAsync cudaMemcpy3DAsync
#define hipStreamGetFlags cudaStreamGetFlags
#define hipStreamGetPriority cudaStreamGetPriority
#define hipStreamIsCapturing cudaStreamIsCapturing
#define hipEventRecordWithFlags cudaEventRecordWithFlags
#define hipGetDeviceFlags cudaGetDeviceFlags
#define hipDeviceGetPCIBusId cudaDeviceGetPCIBusId
#define hipGraphAddEmptyNode cudaGraphAddEmptyNode
#define hipGraphAddHostNode cudaGraphAddHostNode
#define hipGraphAddMemcpyNode cudaGraphAddMemcpyNode
#define hipGraphAddChildGraphNode cudaGraphAddChildGraphNode
#define hipGraphExecKernelNodeSetParams cudaGraphExecKernelNodeSetParams
#define hipGraphGetNodes cudaGraphGetNodes
#define hipGraphClone cudaGraphClone
#define hipGraphInstantiateWithFlags cudaGraphInstantiateWithFlags
#define hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags \
  cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags
#define hipMallocHost cudaMallocHost
#define hipHostFree cudaFreeHost

// These calls have no twin in CUDA's runtime, or one with other parameters.

inline cudaError_t hipInit(unsigned) { return cudaFree(nullptr); }

inline cudaError_t hipDeviceGetName(char* name, int size, int device) {
  hipDeviceProp_t properties;
  const cudaError_t error = hipGetDeviceProperties(&properties, device);
  if (!error) snprintf(name, size, "%s", properties.name);
  return error;
}

template <class T> cudaError_t hipHostMalloc(T** pointer, size_t size, unsigned flags = 0) {
  return cudaHostAlloc((void**)pointer, size, flags);
}

inline cudaError_t hipMemcpyWithStream(void* to, const void* from, size_t size, cudaMemcpyKind kind,
                                       cudaStream_t stream) {
  const cudaError_t error = cudaMemcpyAsync(to, from, size, kind, stream);
  return error ? error : cudaStreamSynchronize(stream);
}

#define PYTEST_KERNELS_COPY(name, kind)                                                          \
  inline cudaError_t name(void* to, const void* from, size_t size) {                             \
    return cudaMemcpy(to, from, size, kind);                                                     \
  }                                                                                              \
  inline cudaError_t name##Async(void* to, const void* from, size_t size, cudaStream_t stream) { \
    return cudaMemcpyAsync(to, from, size, kind, stream);                                        \
  }
PYTEST_KERNELS_COPY(hipMemcpyHtoD, cudaMemcpyHostToDevice)
PYTEST_KERNELS_COPY(hipMemcpyDtoH, cudaMemcpyDeviceToHost)
PYTEST_KERNELS_COPY(hipMemcpyDtoD, cudaMemcpyDeviceToDevice)

// The runtime fills only bytes, so each byte of the word fills a column.
inline cudaError_t hipMemsetD32Async(void* to, int value, size_t count, cudaStream_t stream = 0) {
  cudaError_t error = cudaSuccess;
  for (int byte = 0; byte < 4 && !error; ++byte)
    error = cudaMemset2DAsync((char*)to + byte, 4, (value >> 8 * byte) & 255, 1, count, stream);
  return error;
}
inline cudaError_t hipMemsetD32(void* to, int value, size_t count) {
  return hipMemsetD32Async(to, value, count);
}

#if CUDART_VERSION >= 13000
inline cudaMemLocation pytest_kernels_location(int device) {
  cudaMemLocation location = {};
  location.type = device == cudaCpuDeviceId ? cudaMemLocationTypeHost : cudaMemLocationTypeDevice;
  location.id = device;
  return location;
}
inline cudaError_t hipMemPrefetchAsync(const void* memory, size_t size, int device,
                                       cudaStream_t stream = 0) {
  return cudaMemPrefetchAsync(memory, size, pytest_kernels_location(device), 0, stream);
}
inline cudaError_t hipMemAdvise(const void* memory, size_t size, cudaMemoryAdvise advice,
                                int device) {
  return cudaMemAdvise(memory, size, advice, pytest_kernels_location(device));
}
#else
#define hipMemPrefetchAsync cudaMemPrefetchAsync
#define hipMemAdvise cudaMemAdvise
#endif

inline cudaError_t hipGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                       cudaGraphNode_t*, char*, size_t) {
  return cudaGraphInstantiateWithFlags(executable, graph, 0);
}

// Their header is in a package of its own, which a toolkit may lack.
extern "C" cudaError_t cudaProfilerStart(void);
extern "C" cudaError_t cudaProfilerStop(void);
#define hipProfilerStart cudaProfilerStart
#define hipProfilerStop cudaProfilerStop
