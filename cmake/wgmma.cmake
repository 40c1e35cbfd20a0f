# Writes wgmma's wrappers. An asm statement must list its registers, so each N needs its own text.
# cuda/device/ptx.cuh documents them.
function(vox_write_wgmma output)
  set(text "template <int N> struct wgmma_of;\n")
  set(slots "")
  set(sums "")
  foreach(n RANGE 8 256 8)
    math(EXPR first "${n} / 2 - 4")
    math(EXPR last "${n} / 2 - 1")
    foreach(i RANGE ${first} ${last})
      list(APPEND slots "%${i}")
      list(APPEND sums "\"+f\"(d[${i}])")
    endforeach()
    foreach(i RANGE 1 7)
      math(EXPR p${i} "${last} + ${i}")
    endforeach()
    list(JOIN slots "," d)
    list(JOIN sums "," outputs)
    set(head "asm volatile(\"{.reg .pred p; setp.ne.b32 p, %${p1}, 0; \
wgmma.mma_async.sync.aligned.m64n${n}\" WGMMA_DEPTH \".f32.\" MMA_TYPES \" {${d}}")
    string(APPEND text "template <> struct wgmma_of<${n}> {
template <int TA, int TB> static __device__ __forceinline__
void run(float *d, u64 a, u64 b, int add) {
${head}, %${p2}, %${p3}, p, 1, 1\" WGMMA_TRANSPOSES(\", %${p4}, %${p5}\") \";}\"
: ${outputs} : \"r\"(add), \"l\"(a), \"l\"(b), \"n\"(TA), \"n\"(TB)); }
template <int TA, int TB> static __device__ __forceinline__
void run(float *d, const u32 *a, u64 b, int add) {
${head}, {%${p2},%${p3},%${p4},%${p5}}, %${p6}, p, 1, 1\" WGMMA_TRANSPOSES(\", %${p7}\") \";}\"
: ${outputs} : \"r\"(add), \"r\"(a[0]), \"r\"(a[1]), \"r\"(a[2]), \"r\"(a[3]), \"l\"(b), \"n\"(TB)); }
};\n")
  endforeach()
  file(CONFIGURE OUTPUT "${output}" CONTENT "${text}" @ONLY)
endfunction()
