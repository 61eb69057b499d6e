//! The names of methods: an agent's, which hold descriptors, and those of the JVM's own map.

use crate::runtime::identity::{split_digits, without_namespaces};
use crate::runtime::{Identity, Instance, Scope};

/// A method, with its types as Java spells them.
struct Method {
    class: String,
    name: String,
    parameters: Vec<String>,
    returns: String,
}

pub fn identify(name: &str) -> Option<Identity> {
    let Some(method) = Method::of_descriptor(name).or_else(|| Method::of_declaration(name)) else {
        // `AdapterHandlerLibrary::post_adapter_creation` adds the signature's fingerprint.
        return name.starts_with("I2C/C2I adapters").then(|| Identity::plain("I2C/C2I adapters"));
    };
    let (class, instance) = split_generated_class(&method.class);
    let Method { name, returns, .. } = &method;
    let parameters = method.parameters.join(",");
    Some(Identity {
        name: format!("{class}.{name}"),
        scope: Scope::Method {
            parameters: without_namespaces(&parameters),
            signature: format!("{parameters}:{returns}"),
        },
        instance,
    })
}

pub fn is_stub(name: &str) -> bool {
    name != "Interpreter" && !has_descriptor(name) && Method::of_declaration(name).is_none()
}

/// Whether `name` is a method with a well-formed descriptor, such as `Ljava/lang/String;length()I`.
pub fn has_descriptor(name: &str) -> bool {
    Method::of_descriptor(name).is_some()
}

impl Method {
    fn of_descriptor(text: &str) -> Option<Self> {
        let (class, rest) = text.strip_prefix('L')?.split_once(';')?;
        let (name, rest) = rest.split_once('(')?;
        let (mut descriptors, mut returns) = rest.rsplit_once(')')?;
        let mut parameters = Vec::new();
        while !descriptors.is_empty() {
            parameters.push(take_type(&mut descriptors)?);
        }
        let returned = take_type(&mut returns).filter(|_| returns.is_empty())?;
        let class = class.replace('/', ".");
        Some(Self { class, name: name.to_owned(), parameters, returns: returned })
    }

    /// As `Method::external_name` writes it: `int java.lang.String.indexOf(int, int)`.
    fn of_declaration(text: &str) -> Option<Self> {
        let (head, parameters) = text.strip_suffix(')')?.split_once('(')?;
        let (returns, qualified) = head.split_once(' ')?;
        let (class, name) = qualified.rsplit_once('.')?;
        let is_type = |text: &str| !text.is_empty() && !text.contains([' ', ':', '(']);
        let parameters: Vec<String> =
            parameters.split_terminator(", ").map(str::to_owned).collect();
        let is_java =
            is_type(returns) && is_type(qualified) && parameters.iter().all(|it| is_type(it));
        is_java.then(|| Self {
            class: class.replace('/', "."),
            name: name.to_owned(),
            parameters,
            returns: returns.to_owned(),
        })
    }
}

fn take_type(descriptors: &mut &str) -> Option<String> {
    let element = descriptors.trim_start_matches('[');
    let dimensions = descriptors.len() - element.len();
    let (letter, mut rest) = element.split_at_checked(1)?;
    let name = match letter {
        "B" => "byte",
        "C" => "char",
        "D" => "double",
        "F" => "float",
        "I" => "int",
        "J" => "long",
        "S" => "short",
        "V" => "void",
        "Z" => "boolean",
        "L" => {
            let (class, after) = rest.split_once(';')?;
            rest = after;
            class
        }
        _ => return None,
    };
    *descriptors = rest;
    Some(name.replace('/', ".") + &"[]".repeat(dimensions))
}

/// A class's name without the numbers that it got at run time.
fn split_generated_class(class: &str) -> (&str, Instance) {
    if let Some((name, number)) = split_hidden_class(class) {
        let is_lambda = name.contains("$$Lambda");
        // Up to JDK 20 the JVM counts its lambdas, and instrumenting agents add an id instead.
        let uncounted = split_digits(name).and_then(|(stem, _)| stem.strip_suffix('$'));
        let name = uncounted.filter(|_| is_lambda).unwrap_or(name);
        let only_forwards = is_lambda || name.starts_with("java.lang.invoke.LambdaForm$");
        return (name, Instance::Generated { number, only_forwards });
    }
    // Proxies and the accessors of reflection are counted in the order in which they are needed.
    if let Some((name, number)) = split_digits(class)
        && (name.ends_with("$Proxy") || name.contains(".reflect.Generated"))
    {
        return (name, Instance::Generated { number, only_forwards: true });
    }
    (class, Instance::Only)
}

/// `ClassFileParser::mangle_hidden_class_name` adds an address to the name of a hidden class, such
/// as a lambda's. Up to JDK 14 it is a decimal hash.
fn split_hidden_class(class: &str) -> Option<(&str, u64)> {
    let (name, suffix) = class.rsplit_once('.')?;
    let number = match suffix.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => suffix.parse(),
    };
    Some((name, number.ok()?))
}
