# Once the history is full, its start is lost, but not who wrote what.
tbreak 89
run churn
print bytes[2]
who-wrote bytes[2]
who-wrote bytes[3]
who-wrote ((int *)bytes)[165]
reverse-continue
print bytes[2] == (unsigned char)(k - 1) || bytes[2] == (unsigned char)k
continue
