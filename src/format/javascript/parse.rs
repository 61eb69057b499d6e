//! Walks the syntax tree for the items of an outline. This runs in the child process.

use oxc_allocator::Allocator;
use oxc_ast::AstKind;
use oxc_ast::ast::{
    AssignmentTarget, BindingPattern, Expression, Function, MethodDefinitionKind, PropertyKey,
    PropertyKind,
};
use oxc_ast_visit::Visit;
use oxc_parser::{ParseOptions, Parser};
use oxc_span::{GetSpan, SourceType, Span};

use super::{Item, Kind, Point};

/// How many parts of `a.b.c` an owner keeps, from the last.
const OWNER_PARTS: usize = 3;
/// Items share names and owners, which could otherwise make an outline far larger than its text.
const LONGEST_NAME: usize = 200;

/// A file's name is no guide to its dialect, since loaders compile under the original's name.
pub fn items(text: &str) -> Option<Vec<Item>> {
    let options = ParseOptions {
        allow_return_outside_function: true,
        preserve_parens: false,
        allow_v8_intrinsics: true,
    };
    let dialects =
        [SourceType::mjs().with_jsx(true), SourceType::cjs(), SourceType::ts(), SourceType::tsx()];
    dialects.into_iter().find_map(|dialect| {
        let allocator = Allocator::default();
        let parsed = Parser::new(&allocator, text, dialect).with_options(options).parse();
        // Other errors leave a whole tree, and are for the engine to judge.
        if parsed.panicked {
            return None;
        }
        let mut walk = Walk::default();
        walk.visit_program(&parsed.program);
        Some(with_points(walk.found, text))
    })
}

#[derive(Clone, Default)]
struct Name {
    text: String,
    at: Option<u32>,
}

impl Name {
    fn new(text: &str, span: Span) -> Self {
        Self { text: text.chars().take(LONGEST_NAME).collect(), at: Some(span.start) }
    }

    fn of_key(key: &PropertyKey) -> Self {
        match key {
            PropertyKey::PrivateIdentifier(key) => Self::new(&format!("#{}", key.name), key.span),
            _ => key.static_name().map(|name| Self::new(&name, key.span())).unwrap_or_default(),
        }
    }

    fn of_binding(pattern: &BindingPattern) -> Self {
        let identifier = pattern.get_binding_identifier();
        identifier.map(|it| Self::new(&it.name, it.span)).unwrap_or_default()
    }
}

/// An item, by offsets in bytes.
struct Found {
    kind: Kind,
    name: Name,
    owner: String,
    span: Span,
    position: u32,
}

#[derive(Default)]
struct Walk<'tree> {
    /// The nodes around the present one, without those that only wrap it.
    around: Vec<AstKind<'tree>>,
    found: Vec<Found>,
}

impl<'tree> Visit<'tree> for Walk<'tree> {
    fn enter_node(&mut self, node: AstKind<'tree>) {
        self.found.extend(item(node, &self.around));
        if !is_wrapper(node) {
            self.around.push(node);
        }
    }

    fn leave_node(&mut self, node: AstKind<'tree>) {
        if !is_wrapper(node) {
            self.around.pop();
        }
    }
}

fn is_wrapper(node: AstKind) -> bool {
    matches!(
        node,
        AstKind::Argument(_) | AstKind::TSAsExpression(_) | AstKind::TSSatisfiesExpression(_)
    )
}

fn item(node: AstKind, around: &[AstKind]) -> Option<Found> {
    let field = |is_static, name| {
        let kind = if is_static { Kind::StaticField } else { Kind::Field };
        Found { kind, name, owner: String::new(), span: node.span(), position: node.span().start }
    };
    match node {
        AstKind::Function(it) if it.body.is_some() => Some(function(it, around)),
        AstKind::ArrowFunctionExpression(it) => Some(value(Kind::Function, it.span, around)),
        AstKind::Class(class) => {
            let mut found = value(Kind::Class, class.span, around);
            found.name = class.id.as_ref().map_or(found.name, |id| Name::new(&id.name, id.span));
            Some(found)
        }
        AstKind::PropertyDefinition(it) => Some(field(it.r#static, Name::of_key(&it.key))),
        AstKind::AccessorProperty(it) => Some(field(it.r#static, Name::of_key(&it.key))),
        AstKind::StaticBlock(_) => Some(field(true, Name::default())),
        _ => None,
    }
}

fn function(function: &Function, around: &[AstKind]) -> Found {
    let mut found = value(Kind::Function, function.span, around);
    found.position = function.params.span.start;
    if let Some(id) = &function.id {
        found.name = Name::new(&id.name, id.span);
    }
    match around.last() {
        Some(AstKind::MethodDefinition(method)) if method.value.span == function.span => {
            (found.span, found.name) = (method.span, Name::of_key(&method.key));
            found.kind = match method.kind {
                MethodDefinitionKind::Constructor => Kind::Constructor,
                MethodDefinitionKind::Method => Kind::Function,
                MethodDefinitionKind::Get => Kind::Getter,
                MethodDefinitionKind::Set => Kind::Setter,
            };
        }
        Some(AstKind::ObjectProperty(property)) if property.value.span() == function.span => {
            found.kind = match property.kind {
                PropertyKind::Init => Kind::Function,
                PropertyKind::Get => Kind::Getter,
                PropertyKind::Set => Kind::Setter,
            };
            if property.method || found.kind != Kind::Function {
                found.span = property.span;
            }
        }
        _ => {}
    }
    found
}

fn value(kind: Kind, span: Span, around: &[AstKind]) -> Found {
    let (name, mut owner) = place(span, around);
    // The functions of an object are owned by whatever the object is given to.
    if let [outer @ .., AstKind::ObjectExpression(object), AstKind::ObjectProperty(_)] = around {
        let (object_name, object_owner) = place(object.span, outer);
        owner = dotted([&*object_owner, &*object_name.text]);
    }
    Found { kind, name, owner, span, position: span.start }
}

/// The name and the owner that the expression at `span` gets from the node that it lies in.
fn place(span: Span, around: &[AstKind]) -> (Name, String) {
    let named = |name| (name, String::new());
    match around.last() {
        Some(AstKind::VariableDeclarator(it)) => named(Name::of_binding(&it.id)),
        Some(AstKind::AssignmentPattern(it)) => named(Name::of_binding(&it.left)),
        Some(AstKind::ObjectProperty(it)) => named(Name::of_key(&it.key)),
        Some(AstKind::PropertyDefinition(it)) => named(Name::of_key(&it.key)),
        Some(AstKind::JSXExpressionContainer(_)) => match around.iter().nth_back(1) {
            Some(AstKind::JSXAttribute(it)) => {
                (Name::default(), dotted([&*it.name.get_identifier().name]))
            }
            _ => Default::default(),
        },
        Some(AstKind::ExportDefaultDeclaration(_)) => {
            named(Name { text: "default".into(), at: None })
        }
        Some(AstKind::AssignmentExpression(it)) => match &it.left {
            AssignmentTarget::AssignmentTargetIdentifier(id) => named(Name::new(&id.name, id.span)),
            target => match target.as_member_expression() {
                Some(member) => {
                    let key = member.static_property_info();
                    let name = key.map(|(span, key)| Name::new(key, span));
                    (name.unwrap_or_default(), path(member.object()))
                }
                None => Default::default(),
            },
        },
        Some(AstKind::CallExpression(it)) if it.callee.span() != span => argument_of(&it.callee),
        Some(AstKind::NewExpression(it)) if it.callee.span() != span => argument_of(&it.callee),
        _ => Default::default(),
    }
}

fn argument_of(callee: &Expression) -> (Name, String) {
    let callee = path(callee);
    (Name::default(), if callee.is_empty() { callee } else { callee + "()" })
}

/// The end of an expression, as far as it is like `a.b.c`.
fn path(mut expression: &Expression) -> String {
    let mut parts = Vec::new();
    while let Expression::StaticMemberExpression(member) = expression
        && parts.len() + 1 < OWNER_PARTS
    {
        parts.push(member.property.name.as_str());
        expression = &member.object;
    }
    if let Expression::Identifier(first) = expression {
        parts.push(first.name.as_str());
    }
    dotted(parts.into_iter().rev())
}

fn dotted<'text>(parts: impl IntoIterator<Item = &'text str>) -> String {
    let mut text = String::new();
    for part in parts.into_iter().filter(|part| !part.is_empty()) {
        if !text.is_empty() {
            text.push('.');
        }
        text.extend(part.chars().take(LONGEST_NAME));
    }
    text
}

fn with_points(mut found: Vec<Found>, text: &str) -> Vec<Item> {
    // A method is met after the functions in its key and its decorators, which lie within it.
    found.sort_by_key(|it| (it.span.start, u32::MAX - it.span.end));
    let offsets = |it: &Found| [it.span.start, it.position, it.span.end, it.name.at.unwrap_or(0)];
    let points = Points::new(found.iter().flat_map(offsets).collect(), text);
    let mut items: Vec<Item> = Vec::with_capacity(found.len());
    let mut open: Vec<u32> = Vec::new();
    for Found { kind, name, owner, span, position } in found {
        let [start, position, end] = [span.start, position, span.end].map(|at| points.of(at));
        while open.pop_if(|&mut outer| items[outer as usize].end <= start).is_some() {}
        let parent = open.last().copied();
        let (name, name_at) = match parent.map(|parent| &items[parent as usize]) {
            Some(class) if kind == Kind::Constructor => (class.name.clone(), class.name_at),
            _ => (name.text, name.at.map(|at| points.of(at))),
        };
        open.push(items.len() as u32);
        items.push(Item { kind, name, name_at, owner, start, position, end, parent });
    }
    items
}

/// The points of some offsets, found in one pass, as a script may be one long line.
struct Points(Vec<(u32, Point)>);

impl Points {
    fn new(mut offsets: Vec<u32>, text: &str) -> Self {
        offsets.sort_unstable();
        let (mut point, mut before) = (Point::default(), '\0');
        let mut characters = text.char_indices().peekable();
        let mut points = Vec::with_capacity(offsets.len());
        for offset in offsets {
            while let Some((_, character)) = characters.next_if(|&(at, _)| at < offset as usize) {
                match character {
                    '\n' if before == '\r' => {}
                    '\n' | '\r' | '\u{2028}' | '\u{2029}' => {
                        point = Point { line: point.line + 1, column: 0 };
                    }
                    _ => point.column += character.len_utf16() as u32,
                }
                before = character;
            }
            points.push((offset, point));
        }
        Self(points)
    }

    fn of(&self, offset: u32) -> Point {
        self.0[self.0.partition_point(|&(at, _)| at < offset)].1
    }
}
