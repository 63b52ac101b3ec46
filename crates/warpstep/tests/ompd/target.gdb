info omp threads
break mapped.c:31
run
backtrace
info omp threads
info omp parallel
info omp tasks
info omp icvs
info omp maps
# Mapped data is the device's. The host's x[5] is -1 by now.
info locals
print x[4:3]
print x[first:n-first]
print part[51] + whole[3] * p.weight
print mode == FAST
print gain
print table[:2]
ptype struct point
print x[3]
print part[0]
print x[4:]
# The rest has no location.
print i
print only_on_host
# The focus
omp
omp thread 2
omp thread 3
backtrace 1
info omp tasks
omp team 2
omp thread 4
omp team
omp warp 1
omp team 1 thread 1
info omp threads
next
print x[12]
step
backtrace 3
print whole
print p.id
finish
up
info omp threads
delete
break mapped.c:37 if only_on_host == 3
dprintf mapped.c:37,"so far %d\n", only_on_host
continue
print whole
print passes
watch only_on_host
continue
delete
continue
