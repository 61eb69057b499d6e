//! The names of methods: an agent's, which hold descriptors, and those of the JVM's own map.

use crate::runtime::identity::without_namespaces;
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
    let (class, instance) = split_hidden_class(&method.class);
    let Method { name, returns, .. } = &method;
    let parameters = method.parameters.join(",");
    Some(Identity {
        name: format!("{}.{name}({})", without_namespaces(class), without_namespaces(&parameters)),
        scope: Scope::Qualified(format!("{returns} {class}.{name}({parameters})")),
        instance,
    })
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

/// `ClassFileParser::mangle_hidden_class_name` adds an address to the name of a hidden class, such
/// as a lambda's. Up to JDK 20, `InnerClassLambdaMetafactory` also counts the lambdas of the JVM.
fn split_hidden_class(class: &str) -> (&str, Instance) {
    let split = class
        .rsplit_once(".0x")
        .and_then(|(name, digits)| Some((name, u64::from_str_radix(digits, 16).ok()?)));
    // Up to JDK 14 the suffix is a decimal hash.
    let split = split.or_else(|| {
        class.rsplit_once('.').and_then(|(name, digits)| Some((name, digits.parse().ok()?)))
    });
    let Some((name, address)) = split else { return (class, Instance::Only) };
    let counted = name.rsplit_once('$').filter(|(name, _)| name.ends_with("$$Lambda"));
    match counted.and_then(|(name, digits)| Some((name, digits.parse().ok()?))) {
        Some((name, counter)) => (name, Instance::Made { counter, address }),
        None => (name, Instance::Made { counter: 0, address }),
    }
}
