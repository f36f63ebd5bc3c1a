// The functions of HIP that CUDA's are written with. cuda/aliases.ld has those that need no more
// than another name.
#pragma once

#include "advice.h"
#include "api.h"
#include "hip/layouts.h"

namespace pk::standin {

class Graph;
struct Node;
enum class CaptureMode : unsigned;
enum class CaptureStatus;
enum class UpdateResult;

namespace hip {

using std::size_t;

constexpr int kDeviceLocation = 1;

EXPORT Error hipDeviceGetLimit(size_t* value, unsigned limit);
EXPORT Error hipDeviceSetLimit(unsigned limit, size_t value);
EXPORT Error hipDeviceGetP2PAttribute(int* value, unsigned attribute, int device, int peer);

EXPORT Error hipHostMalloc(void** pointer, size_t size, unsigned flags);
EXPORT Error hipHostRegister(void* pointer, size_t size, unsigned flags);
EXPORT Error hipHostUnregister(void* pointer);
EXPORT Error hipMemAdvise(const void* pointer, size_t count, int advice, int device);
EXPORT Error hipMemPrefetchAsync(const void* pointer, size_t count, int device, void* stream);
EXPORT Error hipMemRangeGetAttribute(int* value, size_t size, Hint hint, const void* pointer,
                                     size_t count);
EXPORT Error hipStreamAttachMemAsync(void* stream, void* pointer, size_t size, unsigned flags);
EXPORT Error hipMallocAsync(void** pointer, size_t size, void* stream);
EXPORT Error hipMallocFromPoolAsync(void** pointer, size_t size, void* pool, void* stream);

EXPORT Error hipMemcpy(void* to, const void* from, size_t size, unsigned kind);
EXPORT Error hipMemcpy3D(const hipMemcpy3DParms* parameters);
EXPORT Error hipMemcpy3D_spt(const hipMemcpy3DParms* parameters);
EXPORT Error hipMemcpy3DAsync(const hipMemcpy3DParms* parameters, void* stream);

EXPORT Error hipStreamGetDevice(void* stream, int* device);
EXPORT Error hipEventRecordWithFlags(void* event, void* stream, unsigned flags);

EXPORT Error hipLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                             size_t shared, void* stream);
EXPORT Error hipLaunchCooperativeKernel(const void* function, dim3 grid, dim3 block,
                                        void** arguments, unsigned shared, void* stream);

EXPORT Error hipStreamBeginCaptureToGraph(void* stream, void* graph, void* const* dependencies,
                                          const void* edges, size_t count, CaptureMode mode);
EXPORT Error hipStreamGetCaptureInfo_v2(void* stream, CaptureStatus* status, u64* id, Graph** graph,
                                        Node* const** dependencies, size_t* count);
EXPORT Error hipStreamUpdateCaptureDependencies(void* stream, void* const* nodes, size_t count,
                                                unsigned replaces);

EXPORT Error hipGraphAddDependencies(void* graph, void** from, void** to, size_t count);
EXPORT Error hipGraphRemoveDependencies(void* graph, void** from, void** to, size_t count);
EXPORT Error hipGraphGetEdges(void* graph, Node** from, Node** to, size_t* count);
EXPORT Error hipGraphNodeGetDependencies(void* node, Node** nodes, size_t* count);
EXPORT Error hipGraphNodeGetDependentNodes(void* node, Node** nodes, size_t* count);
EXPORT Error hipGraphExecUpdate(void* executable, void* graph, Node** culprit,
                                UpdateResult* result);
EXPORT Error hipGraphUpload(void* executable, void* stream);

// The three calls that take the parameters of a kind of node.
#define NODE_CALLS(added, changed, Parameters)                                                 \
  EXPORT Error hipGraphAdd##added(Node** node, void* graph, void** dependencies, size_t count, \
                                  Parameters* p);                                              \
  EXPORT Error hipGraph##changed(void* node, Parameters* p);                                   \
  EXPORT Error hipGraphExec##changed(void* executable, void* node, Parameters* p);
NODE_CALLS(KernelNode, KernelNodeSetParams, const hipKernelNodeParams)
NODE_CALLS(MemsetNode, MemsetNodeSetParams, const hipMemsetParams)
NODE_CALLS(Node, NodeSetParams, v6::hipGraphNodeParams)
#undef NODE_CALLS

EXPORT Error hipGraphKernelNodeGetParams(void* node, hipKernelNodeParams* parameters);
EXPORT Error hipGraphMemsetNodeGetParams(void* node, hipMemsetParams* parameters);
EXPORT Error hipGraphKernelNodeSetAttribute(void* node, int attribute, const char* value);
EXPORT Error hipGraphKernelNodeGetAttribute(void* node, int attribute, char* value);
EXPORT Error hipGraphKernelNodeCopyAttributes(void* from, void* to);

}  // namespace hip
}  // namespace pk::standin
