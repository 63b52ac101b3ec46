//! Why an expression has no value. The messages are in GDB's words where it has some.

/// Said wherever variables are wanted from code that describes none.
pub const NO_VARIABLES: &str = "Build the program with nvcc -G (or clang -g) to see its variables.";

/// Types and values are as the user would write them.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ExpressionError {
    #[error("Unterminated string in expression.")]
    OpenString,
    #[error("Unmatched single quote.")]
    OpenCharacter,
    #[error("Too few arguments in function call.")]
    TooFewArguments,
    #[error("Too many arguments in function call.")]
    TooManyArguments,
    #[error("The call of {name} is ambiguous. It could mean:\n  {}", candidates.join("\n  "))]
    AmbiguousCall { name: String, candidates: Vec<String> },
    #[error("The call of {name} has arguments of the wrong types. It could mean:\n  {}", candidates.join("\n  "))]
    WrongArguments { name: String, candidates: Vec<String> },
    #[error("History has not yet reached ${0}.")]
    BeyondHistory(usize),
    #[error("History does not go back to $${0}.")]
    BeforeHistory(usize),
    #[error("History is empty.")]
    EmptyHistory,
    #[error("The past can't be changed. Go forwards to the end of the history first.")]
    InThePast,
    #[error("The kernel's arguments and read-only mappings can't be changed.")]
    ReadOnly,
    #[error("Cannot access memory at address {address:#x}")]
    Unwritable { address: u64 },
    #[error("Division by zero")]
    DivisionByZero,
    #[error("Integer-only operation on floating point number.")]
    NotAnInteger,
    #[error("A value may have at most {limit} bytes.")]
    TooLargeToAssign { limit: u64 },
    #[error("Cannot convert {from} to {ty}.")]
    Inconvertible { from: String, ty: String },
    #[error("An empty list needs a type.")]
    UntypedList,
    #[error("Too many initializers for {ty}.")]
    TooManyInitializers { ty: String },
    #[error("\"{name}\" is overloaded:{listed}")]
    Overloaded { name: String, listed: String },
    #[error(
        "No function \"{name}\" in current context.\nOne that was inlined wherever it is used, or is never used, may have no code to call."
    )]
    NoFunction { name: String },
    #[error("A value of type {ty} can't be called.")]
    NotCallable { ty: String },
    #[error("There is no function at {address:#x}.")]
    NoFunctionAt { address: u64 },
    #[error("{name} takes a class by value that has a copy constructor, which is not supported.")]
    CopyConstructor { name: String },
    #[error("{name} is a kernel. Only device functions can be called.")]
    CallOfKernel { name: String },
    #[error("{name} writes to the program's memory, which this expression may not.")]
    CallWrites { name: String },
    #[error("Cannot call {name}: {why}.")]
    CallRefused { name: String, why: String },
    #[error("{why}.\nThe program is as it was before the call.")]
    CallFailed { why: String },
    #[error("Functions can be called only while a kernel is stopped.")]
    CallWithoutKernel,
    #[error("This expression may not change anything. To compare, write `=='.")]
    MayNotChange,
    #[error("Device memory can be changed only while a kernel is stopped.")]
    ChangeWithoutKernel,
    #[error("A vector is neither true nor false. Test one of its components.")]
    VectorAsCondition,
    #[error("An index, an offset or a count must be an integer.")]
    IndexNotAnInteger,
    #[error("Attempt to take contents of a non-pointer value.")]
    NotAPointer,
    #[error(
        "First argument of `-' is a pointer and second argument is neither\nan integer nor a pointer of the same type."
    )]
    PointerDifference,
    #[error("Attempt to extract a component of a value that is not a structure.")]
    NotAStructure,
    #[error("There is no member named {name}.")]
    NoMember { name: String },
    #[error("cannot subscript something of type `{ty}'")]
    NotSubscriptable { ty: String },
    #[error("The compiler gave no length for the rows of `{ty}'. Cast it.")]
    UnknownRowLength { ty: String },
    #[error("no such vector element")]
    NoSuchElement,
    #[error("Invalid number {count} of repetitions.")]
    Repetitions { count: String },
    #[error("Only values in memory can be extended with '@'.")]
    RepeatOutsideMemory,
    #[error("Invalid cast.")]
    InvalidCast,
    #[error("The type {ty} is incomplete: this module only declares it.")]
    IncompleteType { ty: String },
    #[error("Invalid character '{first}' in expression.")]
    InvalidCharacter { first: String },
    #[error("The expression is too long: the limit is {limit} tokens.")]
    TooLong { limit: usize },
    #[error("Invalid history number \"{word}\".")]
    InvalidHistoryNumber { word: String },
    #[error("Invalid number \"{text}\".")]
    InvalidNumber { text: String },
    #[error("Numeric constant too large.")]
    NumberTooLarge,
    #[error("A character constant must not be empty.")]
    EmptyCharacter,
    #[error("The types {from} and {ty} differ in size.")]
    SizesDiffer { from: String, ty: String },
    #[error("No work-item is selected.")]
    NoWorkItem,
    #[error("The types {from} and {ty} differ in length.")]
    LengthsDiffer { from: String, ty: String },
    #[error("The parameters of {name} are unknown.\n{NO_VARIABLES}")]
    UnknownParameters { name: String },
    #[error("{name} is overridden through a virtual base. Cast the object to its own class.")]
    VirtualBase { name: String },
    #[error("A syntax error in expression, near `{rest}'.")]
    Syntax { rest: String },
    #[error("An array section needs its length, as in a[2:10].")]
    SectionWithoutLength,
    #[error("Only the last subscript may be a section.")]
    InnerSection,
    #[error("Constructors can't be called. List the members: {name}{{...}}.")]
    Constructor { name: String },
    #[error("No {keyword} type named {name}.")]
    NoType { keyword: String, name: String },
    #[error("Index {index} is out of bounds for {what} with size {length}.")]
    IndexOutOfBounds { index: String, what: String, length: String },
    #[error("The step of a slice cannot be zero.")]
    ZeroStep,
    #[error("Only an array can be sliced.")]
    NotSliceable,
    #[error("An integer's exponent must be from 0 to 4294967295.")]
    Exponent,
    #[error("The tuple is empty.")]
    EmptyTuple,
    #[error("A tuple takes one index.")]
    TupleIndices,
    #[error("Too many indices for a {dimensions}-dimensional array.")]
    TooManyIndices { dimensions: String },
    #[error("A {ty} has no len().")]
    NoLength { ty: String },
    #[error(
        "{name} can't be called. In Python the debugger has len, abs, int, float, cuda.grid and cuda.gridsize."
    )]
    NotInPython { name: String },
    #[error("The expression nests too deeply: the limit is {limit}.")]
    TooDeep { limit: usize },
    #[error("The argument of cuda.{name} must be 1, 2 or 3.")]
    Dimensions { name: String },
    #[error("Cannot convert between {left} and {right}: use convert_TYPE or as_TYPE.")]
    VectorsDiffer { left: String, right: String },
    #[error("Invalid OpenCL vector component accessor {accessor}")]
    InvalidAccessor { accessor: String },
    #[error("The type {ty} has {count} components, not {given}.")]
    ComponentCount { ty: String, count: String, given: String },
    #[error("A scalar can't be shifted by a vector.")]
    ShiftByVector,
    #[error("A condition of type {condition} can't choose between {ty}s.")]
    VectorCondition { condition: String, ty: String },
    #[error("No symbol \"{name}\" in current context.{hint}")]
    NoSymbol { name: String, hint: String },
    #[error("\"{name}\" is ambiguous. Write one of: {candidates}.")]
    AmbiguousSymbol { name: String, candidates: String },
    #[error("Device memory can be read only while a kernel is stopped.")]
    ReadWithoutKernel,
    #[error("Cannot access memory at address {address:#x}{hint}")]
    Unreadable { address: u64, hint: String },
    #[error("Attempt to take address of value not located in memory.")]
    NoAddress,
    #[error("value requires {size} bytes, which is more than the limit of {limit}; print a part with `@'")]
    TooLargeToShow { size: u64, limit: u64 },
    #[error("malformed DWARF: {ty} contains itself")]
    ContainsItself { ty: String },
    #[error("value has been optimized out")]
    OptimizedOut,
    #[error("malformed DWARF: {ty} is not laid out as Numba's arrays are")]
    NotANumbaArray { ty: String },
    #[error("Argument to arithmetic operation not a number or boolean.")]
    NotANumber,
    #[error("Left operand of assignment is not a modifiable lvalue.")]
    NotModifiable,
    #[error("Left operand of assignment is not an lvalue.")]
    NotAnLvalue,
    #[error("That is outside the variable, which is not in memory.")]
    OutsideVariable,
}
