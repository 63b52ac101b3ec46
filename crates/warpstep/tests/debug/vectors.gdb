set language opencl
print sizeof(half3)
print (float4)((float2)(1, 2), 3, 4).wzy * 2
set language auto
break vectors.cl:27 if get_global_id(0) == 105
run
show language
print {get_local_id(0), get_group_id(0), get_global_size(0), get_global_offset(0), get_local_size(5), get_work_dim()}
# Each pair is the kernel's result, then the debugger's.
print shifted
print c << (char4)(1, 9, 8, 1)
print chosen
print u ? u : (uint4)(7)
print less
print f < 1.0f
print clamped
print convert_uchar3_sat_rte(f)
print product
print h.y * 3
print wrapped
print 1 << u.w
whatis h.y * 3
whatis h < h
whatis id < 3
ptype bytes.hi
ptype body
print -c + 1
print !u.xz || 0
print bytes.odd.hi.s30
print f.hi
print/x as_uint(f.x)
print/d f
print (short2)true
print *(global int4 *)out
print doubled(f)
print reversed(bytes).lo
print swapped(h)
print moved(body, 1)
print first(tile, out, &wrapped) + wrapped
print c.xq
print f.w
print c + u
print c * 0.5f
print (int4)u
print (int4)(1, 2)
print c.xx = 1
print c[4]
# Item 105 leaves c.x + bytes.s1 + u.y, and the others 2 + 1 + 2.
set var c.wx = (char2)(0, 40)
set var bytes.lo.odd += 9
print u++
print u.s1 *= 100
print c
delete
continue
