# Thread (5,2,0) of block 1 has i = 64 + 2 * 16 + 5 = 101.
break 69 if i == 101
run
info args
info locals
print threadIdx
print blockIdx
print blockDim
print gridDim.x * warpSize
# Each memory space.
print out[i]
print out[i]@3
print table
print &table[2] - table
print origin
print managed
print left::grid
print grid[1][2]
print twin
print right::twin
print tile[39]@3
print middle[8]
print spare[37]
print *heap@2
print scale.b
print &local
# Members.
print p.id + p.tag
print p.charge * 2
print/x p
print *(Extra *)&p
print ((Particle *)(Extra *)&p)->id
print first.next == &last
print first.next->name
print *first.next
print first.next->next->value
print diamond.id
print p.colour == Blue
print mode == Mode::Exact
print (Colour)5
print (Flags)9
print h * 2 + brain
print/x h
print sizeof(Particle)
print sizeof p.position
whatis &p.position
whatis big
whatis u64
print *(Box<short> *)&p.tag
set print pretty on
print first
set print pretty off
set print elements 3
print out[i]@5
print first.name
set print elements 200
# Parameters, `this` and captures.
break sum if extra == 101
break Particle::moved if threadIdx.x == 5 && threadIdx.y == 2
break 67 if small == -101
continue
info args
print extra
print label[1]
up
print local[2]
continue
print to + small + local[1]
continue
print position[0] + id
print *this
continue
