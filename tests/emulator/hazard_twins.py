"""Pairs of kernels, one legal and one broken, for each rule of ordering."""

# ruff: noqa: E501

PRELUDE = """
#define PTX(text, ...) asm volatile(text :: __VA_ARGS__ : "memory")
#define SHARED(pointer) "r"((unsigned)__cvta_generic_to_shared(pointer))
#define WAIT(barrier, parity) PTX("{.reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; " \\
                                  "@!p bra again;}", SHARED(barrier), "r"(parity))
__global__ void kernel(int* in, int* out, int* flags) {
    __shared__ __align__(128) int s[128];
    __shared__ unsigned long long bar;
    int t = threadIdx.x, b = blockIdx.x;
"""
INIT = 'if (t == 0) PTX("mbarrier.init.shared.b64 [%0], {};", SHARED(&bar));'
ARRIVE = 'PTX("mbarrier.arrive.shared.b64 _, [%0];", SHARED(&bar));'
COPY = 'PTX("cp.async.ca.shared.global [%0], [%1], 4;", SHARED(s + t), "l"(in + t));'
COMMIT = 'asm volatile("cp.async.commit_group;");'
BULK_LOAD = """PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], {};", SHARED(&bar));
    PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 512, [%2];",
        SHARED(s), "l"(in), SHARED(&bar));"""
BULK_STORE = """asm volatile("fence.proxy.async;" ::: "memory"); __syncthreads();
    if (t == 0) { PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 512;", "l"(out + 128 * b), SHARED(s));
                  asm volatile("cp.async.bulk.commit_group;"); """
LAST_BLOCK = "if (t == 0) { out[b] = in[b]; «__threadfence();|%s» if (atomicAdd(flags, 1) == 2) out[9] = out[0] + out[1]; }"

# «right|wrong» marks where the twins differ. Three blocks of 128 threads run each.
TWINS = {
    "a block barrier": ("race", "s[t] = in[t]; «__syncthreads();|__syncwarp();» in[128 + 128 * b + t] = s[127 - t];"),
    "a warp barrier": ("race", "s[t] = in[t]; «__syncwarp();|» out[128 * b + t] = s[t ^ 1];"),
    "a shuffle orders nothing": (
        "race",
        "s[t] = in[t]; «__syncwarp();|» int v = __shfl_sync(~0u, t, 0); out[128 * b + t] = v + s[t ^ 1];",
    ),
    "half a warp": ("race", "s[t] = in[t]; __syncwarp(0xffffu << (t & 16)); out[128 * b + t] = s[t ^ «8|16»];"),
    "two partial warp barriers in a chain": (
        "race",
        "if (t == 0) s[0] = in[0]; if (t < 2) __syncwarp(3); «if (t == 1 || t == 2) __syncwarp(6);|»"
        "if (t == 2) out[b] = s[0];",
    ),
    "warp barriers in two branches": (
        "race",
        "if (t & 1) { s[t] = in[t]; «__syncwarp();|» } else { «__syncwarp();|» out[128 * b + t] = s[t + 1]; }",
    ),
    "a write after a read": (
        "race",
        "s[t] = in[t]; __syncthreads(); int v = s[127 - t]; «__syncthreads();|» s[t] = v; __syncthreads();"
        "out[128 * b + t] = s[t ^ 1];",
    ),
    "writes of one value": ("race", "*out = «7|t / 64»;"),
    "the same increment by all": ("race", "«atomicAdd(flags, 1)|*flags += 1»;"),
    "the guess before a compare-and-swap": (
        "race",
        "int old = *flags, guess; «do { guess = old; old = atomicCAS(flags, guess, guess + t); } while (old != guess);|atomicExch(flags, old + t);»",
    ),
    "warp barriers in a loop": (
        "race",
        "volatile int* v = s; v[t] = in[t]; for (int i = 0; i < 9; i++) { __syncwarp(); int x = v[t ^ «1|(i == 7 ? 32 : 1)»]; __syncwarp(); v[t] = x + i; }",
    ),
    "one missing warp barrier in a loop": (
        "race",
        "volatile int* v = s; v[t] = in[t]; for (int i = 0; i < 9; i++) { __syncwarp(); int x = v[t ^ 1]; «|if (i != 7)» __syncwarp(); v[t] = x + i; }",
    ),
    "a barrier's count": ("barrier", 'asm volatile("bar.sync 1, «128|160»;");'),
    "neighbouring bytes": ("race", "((char*)out)[128 * b + t / «1|2»] = t;"),
    "a wide store over a narrow load": (
        "race",
        "if (t < 32) ((int4*)s)[t] = ((int4*)in)[t]; «__syncthreads();|» out[128 * b + t] = ((volatile char*)s)[3 * t];",
    ),
    "a read after atomics": (
        "race",
        "if (t == 0) *s = 0; __syncthreads(); atomicAdd(s, t); «__syncthreads()|__syncwarp()»; if (t == 127) out[b] = *s;",
    ),
    "global memory within a block": ("race", "out[128 * b + t] = t; «__syncthreads();|» in[128 * b + t] = out[128 * b + 127 - t];"),
    "a barrier does not span blocks": (
        "race",
        "out[128 * b + t] = t; __syncthreads(); in[128 * b + t] = out[128 * «b|(2 - b)» + 127 - t];",
    ),
    "a shift in place": ("race", "«out|in»[128 * b + t] = in[128 * b + t + 1];"),
    "a fence with an atomic": ("race", LAST_BLOCK % ""),
    "a fence's scope": ("race", LAST_BLOCK % "__threadfence_block();"),
    "a write after its fence": (
        "race",
        "if (t == 0) { «out[b] = b; __threadfence();|__threadfence(); out[b] = b;»"
        "if (atomicAdd(flags, 1) == 2) out[9] = out[0] + out[1]; }",
    ),
    "a barrier, then one thread's fence": (
        "race",
        "out[128 * b + t] = t; «__syncthreads();|»"
        "if (t == 0) { __threadfence(); if (atomicAdd(flags, 1) == 2) *in = out[77] + out[200]; }",
    ),
    "a volatile flag": (
        "race",
        "volatile int* flag = flags; if (b == 2 && t == 0) { *in = 5; «__threadfence();|» *flag = 1; }"
        "if (b == 0) { while (!*flag) {} __threadfence(); out[t] = *in; }",
    ),
    "a lock in shared memory": (
        "race",
        "if (t < 2) s[t] = 0; __syncthreads(); if (t % 16 == 0) { while (atomicCAS(s, 0, 1)) {} "
        "((volatile int*)s)[1] += t; «__threadfence_block();|» atomicExch(s, 0); } __syncthreads(); out[b] = s[1];",
    ),
    "a named barrier": (
        "race",
        'if (t < 32) { s[t] = in[t]; asm volatile("bar.arrive 1, 64;" ::: "memory"); }'
        'else if (t < 64) { asm volatile("bar.sync 1, 64;" ::: "memory"); out[32 * b + t] = s[t - 32]; }'
        "«|else out[200 + b] = s[0];»",
    ),
    "arriving acquires nothing": (
        "race",
        'if (t < 32) { asm volatile("bar.«sync|arrive» 1, 64;" ::: "memory"); out[32 * b + t] = s[t]; }'
        'else if (t < 64) { s[t - 32] = in[t]; asm volatile("bar.sync 1, 64;" ::: "memory"); }',
    ),
    "an mbarrier": (
        "race",
        f"{INIT.format(128)} __syncthreads(); «s[t] = in[t]; {ARRIVE}|{ARRIVE} s[t] = in[t];»"
        "WAIT(&bar, 0); out[128 * b + t] = s[127 - t];",
    ),
    "an mbarrier's init": ("race", f"{INIT.format(128)} «__syncthreads();|» {ARRIVE} WAIT(&bar, 0);"),
    "an mbarrier's count": ("timeout", f"{INIT.format('«128|129»')} __syncthreads(); {ARRIVE} WAIT(&bar, 0);"),
    "a copy's wait": ("async", f'{COPY} {COMMIT} asm volatile("cp.async.wait_group «0|1»;" ::: "memory"); out[128 * b + t] = s[t];'),
    "a copy's commit": ("async", f'{COPY} «{COMMIT}|» asm volatile("cp.async.wait_group 0;" ::: "memory"); out[128 * b + t] = s[t];'),
    "a barrier after a copy's wait": (
        "race",
        f'{COPY} asm volatile("cp.async.wait_all;" ::: "memory"); «__syncthreads();|» out[128 * b + t] = s[127 - t];',
    ),
    "a copy's source": ("async", f'if (b == 0) {{ {COPY} «asm volatile("cp.async.wait_all;" ::: "memory");|» in[t] = 0; }}'),
    "a copy of no bytes": (
        "out-of-bounds",
        'PTX("cp.async.ca.shared.global [%0], [%1], 4, %2;", SHARED(s + t), "l"(in - 99), "r"(«0|4»));',
    ),
    "a bulk copy's mbarrier": (
        "async",
        f"{INIT.format(1)} __syncthreads(); if (t == 0) {{ {BULK_LOAD.format(512)} }}"
        "«WAIT(&bar, 0);|__syncthreads();» out[128 * b + t] = s[t];",
    ),
    "a bulk copy's bytes": (
        "timeout",
        f"{INIT.format(1)} __syncthreads(); if (t == 0) {{ {BULK_LOAD.format('«512|1024»')} }} WAIT(&bar, 0);",
    ),
    "a bulk store's source": (
        "async",
        f's[t] = in[t]; {BULK_STORE} «asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");|» }}'
        "__syncthreads(); ((volatile int*)s)[t] = 0;",
    ),
    "barriers in two branches": (
        "barrier",
        'if («b|t» < 1) { out[b] = 1; asm volatile("bar.sync 0; // one"); } else asm volatile("bar.sync 0; // other");',
    ),
    "a lane that never arrives": (
        "barrier",
        "int v = in[t]; if (t % 32 < 16) v = __shfl_sync(«0xffff|~0u», v, 0); __syncthreads(); out[128 * b + t] = v;",
    ),
    "garbage that is selected away": (
        "uninitialized",
        "if (t < 100) s[t] = in[t]; __syncthreads(); int v = ((volatile int*)s)[127 - t]; out[128 * b + t] = t >= «28|27» ? v : 0;",
    ),
    "garbage in a maximum": (
        "uninitialized",
        "float* f = (float*)s; if (t < «128|127») f[t] = 1 + t; __syncthreads();"
        "if (t == 0) { float top = 0; for (int i = 0; i < 128; i++) top = fmaxf(top, f[i]); out[b] = top; }",
    ),
    "garbage as an index": ("uninitialized", "if (t < «128|64») s[t] = t; __syncthreads(); out[128 * b + t] = in[s[t ^ 1]];"),
    "before an array": ("out-of-bounds", "out[128 * b + t] = in[t - «0|1»];"),
    "past a shared array": ("out-of-bounds", "s[t] = t; __syncthreads(); out[128 * b + t] = s[t + «0|1»];"),
    "a null pointer": ("out-of-bounds", "int* volatile p = «in|nullptr»; out[128 * b + t] = p[t];"),
    "a pair's alignment": ("misaligned", "int2 v = *(int2*)(in + 2 * t + «2|1»); out[128 * b + t] = v.x * v.y;"),
    "an assertion": ("assert", "assert(t + b < «130|129»);"),
    "a loop that keeps writing": ("timeout", "for (int i = 0; i != «64|-1»; i += 2) ((volatile int*)out)[128 * b + t] = i;"),
    "a flag that is never raised": ("timeout", "while (((volatile int*)flags)[0] != «0|1») {}"),
}  # fmt: skip
