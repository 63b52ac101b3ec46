tbreak clang.cu:26 if i == 2
run
show language
print heavier(result, 10)
print heavier({0.5, 7, -16}, 1)
print triple(1)
ptype result
set var result.weight = 1000, tile[2] = 0.25, tables::primes[0] = 20
x/4fh tile
display out[2]
# 7 + 20 + 1000 + 0.25, added to what was there.
next
continue
