#include "analyzer/summarize.hpp"

#include "analyzer/assembly.hpp"
#include "base/text.hpp"

#include <clang/AST/Attr.h>
#include <clang/AST/Expr.h>
#include <clang/Basic/SourceManager.h>
#include <clang/Basic/Version.h>

#include <algorithm>
#include <set>

namespace chorus::analyzer {
namespace {

using clang::LangAS;
using clang::QualType;
using llvm::dyn_cast;

Bytes size_of(const clang::ASTContext& context, QualType type) {
    return static_cast<Bytes>(context.getTypeSizeInChars(type).getQuantity());
}

QualType scalar_in(const clang::ASTContext& context, QualType type) {
    type = context.getBaseElementType(type);
    const auto* const vector = type->getAs<clang::VectorType>();
    return vector != nullptr ? vector->getElementType() : type;
}

std::string spelling_of(const clang::ASTContext& context, QualType type) {
    std::string text = type.getAsString(context.getPrintingPolicy());
    for (const auto& [from, to] : {std::pair{"__private ", ""},
                                   {"__private", ""},
                                   {"__global", "global"},
                                   {"__constant", "constant"},
                                   {"__local", "local"},
                                   {" *", "*"},
                                   {"restrict", ""}}) {
        if (const auto at = text.find(from); at != std::string::npos)
            text.replace(at, std::string_view(from).size(), to);
    }
    return llvm::StringRef(text).trim().str();
}

Parameter::Scalar kind_of(QualType scalar) {
    if (scalar->isRealFloatingType()) return Parameter::Scalar::floating;
    if (scalar->isSignedIntegerOrEnumerationType()) return Parameter::Scalar::signed_integer;
    return scalar->isIntegralOrEnumerationType() ? Parameter::Scalar::unsigned_integer
                                                 : Parameter::Scalar::record;
}

/// A union, and whatever comes after so many fields, is listed as plain bytes.
void list_fields(const clang::ASTContext& context, QualType type, const std::string& name, Bytes offset,
                 std::vector<Parameter::Field>& fields) {
    constexpr std::size_t most_fields = 256;
    if (const auto* atomic = type->getAs<clang::AtomicType>()) type = atomic->getValueType();
    const QualType scalar = scalar_in(context, type);
    const Bytes size = size_of(context, type);
    if (size == 0) return;
    if (kind_of(scalar) != Parameter::Scalar::record) {
        const auto* const vector = type->getAs<clang::VectorType>();
        const Bytes each = size_of(context, scalar);
        return fields.push_back({name, offset, each,
                                 vector != nullptr ? vector->getNumElements() : size / each,
                                 kind_of(scalar)});
    }
    const clang::RecordDecl* const record = type->getAsRecordDecl();
    const clang::ConstantArrayType* const array = context.getAsConstantArrayType(type);
    if (array != nullptr && fields.size() + array->getSize().getZExtValue() <= most_fields) {
        const Bytes each = size_of(context, array->getElementType());
        for (Bytes index = 0; index * each < size; ++index)
            list_fields(context, array->getElementType(), name + '[' + std::to_string(index) + ']',
                        offset + index * each, fields);
    } else if (record != nullptr && !record->isUnion() && fields.size() < most_fields) {
        for (const clang::FieldDecl* field : record->fields())
            list_fields(context, field->getType(), name + '.' + field->getNameAsString(),
                        offset + context.getFieldOffset(field) / 8, fields);
    } else {
        fields.push_back({name, offset, 1, size, Parameter::Scalar::unknown});
    }
}

Parameter describe_parameter(const clang::ASTContext& context, const clang::ParmVarDecl& declaration) {
    Parameter parameter;
    parameter.name = declaration.getNameAsString();
    QualType type = declaration.getType();
    parameter.type_name = spelling_of(context, type);
    if (type->isOpenCLSpecificType()) {
        parameter.kind = type->isImageType()  ? Parameter::Kind::image
                         : type->isSamplerT() ? Parameter::Kind::sampler
                                              : Parameter::Kind::opaque;
        if (parameter.kind != Parameter::Kind::image) return parameter;
        const std::string canonical = type.getCanonicalType().getUnqualifiedType().getAsString();
        parameter.image_type = canonical.substr(canonical.rfind(' ') + 1);
        parameter.is_const = canonical.find("read_only") != std::string::npos;
        return parameter;
    }
    if (type->isPointerType()) {
        type = context.getBaseElementType(type->getPointeeType());
        const LangAS space = declaration.getType()->getPointeeType().getAddressSpace();
        parameter.kind = space == LangAS::opencl_local      ? Parameter::Kind::local
                         : space == LangAS::opencl_constant ? Parameter::Kind::constant
                                                            : Parameter::Kind::global;
        parameter.is_const = type.isConstQualified();
    }
    if (type->isIncompleteType()) return parameter;
    if (const auto* atomic = type->getAs<clang::AtomicType>()) type = atomic->getValueType();

    const QualType scalar = scalar_in(context, type);
    parameter.size = size_of(context, type);
    parameter.scalar_size = size_of(context, scalar);
    parameter.scalar = kind_of(scalar);
    list_fields(context, type, "", 0, parameter.fields);
    return parameter;
}

bool is_atomic_sum(const clang::AsmStmt& assembly) {
    const std::optional<unsigned> address = address_of_atomic_sum(text_of(assembly));
    return address == assembly.getNumOutputs() && assembly.getNumInputs() == 2 &&
           assembly.getInputExpr(0)->getType()->isPointerType();
}

/// Gathers into a summary what a kernel does, and all that it calls.
class FactFinder {
public:
    FactFinder(const clang::ASTContext& context, const UnreadableFunctions& unreadable,
               KernelSummary& summary)
        : context_(context), unreadable_(unreadable), summary_(summary) {}

    void visit(const clang::FunctionDecl& function) {
        if (!visited_.insert(&function).second) return;
        if (const clang::Stmt* body = function.getBody(); body != nullptr && is_unreadable(*body)) {
            keep_whole(*body, "needs " + function.getNameAsString() +
                                  ", which only the device's compiler can read,");
            summary_.is_rewritten = false;
            note_sharing();
        }
        for (const clang::ParmVarDecl* parameter : function.parameters()) note_declared(parameter->getType());

        // A loop, not recursion: generated kernels have expressions thousands of terms long.
        std::vector<const clang::Stmt*> pending{function.getBody()};
        while (!pending.empty()) {
            const clang::Stmt* const statement = pending.back();
            pending.pop_back();
            if (statement == nullptr) continue;
            note(*statement);
            pending.insert(pending.end(), statement->child_begin(), statement->child_end());
            if (const auto* block = dyn_cast<clang::BlockExpr>(statement))
                pending.push_back(block->getBody());
            // A constant at program scope may point to a variable there.
            const auto* const reference = dyn_cast<clang::DeclRefExpr>(statement);
            const auto* const variable =
                reference != nullptr ? dyn_cast<clang::VarDecl>(reference->getDecl()) : nullptr;
            if (variable != nullptr && variable->hasGlobalStorage() && visited_.insert(variable).second)
                pending.push_back(variable->getAnyInitializer());
        }
    }

private:
    bool is_unreadable(const clang::Stmt& body) const {
        const clang::SourceManager& sources = context_.getSourceManager();
        return unreadable_.contains(sources.getFileOffset(sources.getFileLoc(body.getBeginLoc())));
    }

    void note_lockstep() { summary_.shares_in_groups = summary_.may_rely_on_warps = true; }
    void note_sharing() { summary_.shares_in_groups = summary_.observes_groups = true; }

    void keep_whole(const clang::Stmt& statement, const std::string& what) {
        if (!summary_.whole_reason.empty()) return;
        const clang::PresumedLoc place = context_.getSourceManager().getPresumedLoc(statement.getBeginLoc());
        summary_.whole_reason =
            "it " + what + " at " + printable(place.getFilename()) + ':' + std::to_string(place.getLine());
    }

    /// Literals do not count as using doubles: a device without them reads 0.5 as a float.
    void note_declared(QualType type) {
        if (type->isPointerType()) type = type->getPointeeType();
        if (type.getAddressSpace() == LangAS::opencl_local) note_sharing();
        if (scalar_in(context_, type)->isSpecificBuiltinType(clang::BuiltinType::Double))
            summary_.uses_fp64 = true;
    }

    void note_pointer(QualType type) {
        if (!type->isPointerType()) return;
        const QualType pointee = type->getPointeeType();
        const LangAS space = pointee.getAddressSpace();
        if (space == LangAS::opencl_local || space == LangAS::opencl_private) return;
        if (pointee->isIncompleteType() || pointee->isFunctionType()) return;
        summary_.alignment = std::max(
            summary_.alignment, static_cast<Bytes>(context_.getTypeAlignInChars(pointee).getQuantity()));
    }

    void note_call(const clang::CallExpr& call) {
        const clang::FunctionDecl* const callee = call.getDirectCallee();
        if (callee == nullptr) return;
        if (const clang::FunctionDecl* definition = callee->getDefinition()) return visit(*definition);

        const std::string name = callee->getNameAsString();
        const auto mentions = [&](const char* part) { return name.find(part) != std::string::npos; };
        if (name == "printf") {
            // A launch that speculates skips the call, and its arguments with it.
            const auto has_effects = [&](const clang::Expr* argument) {
                return argument->HasSideEffects(context_);
            };
            if (llvm::any_of(call.arguments(), has_effects)) keep_whole(call, "calls printf");
            summary_.prints = true;
            return;
        }
        if (name == "enqueue_kernel") keep_whole(call, "enqueues kernels");
        if (!callee->isImplicit()) keep_whole(call, "calls " + name + ", which is defined elsewhere,");
        if (name == "get_group_id" || name == "get_num_groups" ||
            (name.starts_with("get_global_") && name != "get_global_id"))
            summary_.asks_of_launch = name;
        if (mentions("sub_group")) summary_.uses_sub_groups = true;
        if (mentions("group") || mentions("local")) summary_.observes_groups = true;
        if (mentions("barrier") || mentions("sub_group") || mentions("work_group")) note_sharing();
        if (mentions("fence") || mentions("sub_group")) note_lockstep();
    }

    void note(const clang::Stmt& statement) {
        if (const auto* expression = dyn_cast<clang::Expr>(&statement)) note_pointer(expression->getType());
        // Code that relies on a warp's lockstep needs no barrier, but must read what it shares as volatile.
        if (const auto* load = dyn_cast<clang::ImplicitCastExpr>(&statement);
            load != nullptr && load->getCastKind() == clang::CK_LValueToRValue) {
            const QualType type = load->getSubExpr()->getType();
            if (type.isVolatileQualified() && type.getAddressSpace() != LangAS::opencl_private)
                note_lockstep();
        }
        if (const auto* assembly = dyn_cast<clang::AsmStmt>(&statement)) {
            if (!only_computes(*assembly) && !is_atomic_sum(*assembly))
                keep_whole(statement, "has inline assembly that may touch memory");
            note_sharing();  // it may exchange values within a warp
            note_lockstep();
        }

        if (const auto* call = dyn_cast<clang::CallExpr>(&statement)) {
            note_call(*call);
        } else if (const auto* cast = dyn_cast<clang::ExplicitCastExpr>(&statement)) {
            note_declared(cast->getType());
        } else if (const auto* member = dyn_cast<clang::MemberExpr>(&statement)) {
            note_declared(member->getType());
        } else if (const auto* reference = dyn_cast<clang::DeclRefExpr>(&statement)) {
            const auto* const variable = dyn_cast<clang::VarDecl>(reference->getDecl());
            if (variable == nullptr) return;
            const QualType type = variable->getType();
            note_declared(type);
            if (variable->hasGlobalStorage() && type.getAddressSpace() == LangAS::opencl_global &&
                !type.isConstant(context_)) {
                keep_whole(statement, "uses the program-scope variable " + variable->getNameAsString());
                summary_.uses_program_variables = true;
            }
        }
    }

    const clang::ASTContext& context_;
    const UnreadableFunctions& unreadable_;
    KernelSummary& summary_;
    std::set<const clang::Decl*> visited_;
};

/// The attribute holds numbers up to Clang 20, and expressions from then on.
template <class Size>
std::uint64_t value_of(Size size, const clang::ASTContext& context) {
    if constexpr (std::is_pointer_v<Size>) {
        return size->EvaluateKnownConstInt(context).getZExtValue();
    } else {
        return size;
    }
}

}  // namespace

bool is_kernel(const clang::FunctionDecl& function) {
#if CLANG_VERSION_MAJOR >= 21
    return function.getMostRecentDecl()->hasAttr<clang::DeviceKernelAttr>();
#else
    return function.getMostRecentDecl()->hasAttr<clang::OpenCLKernelAttr>();
#endif
}

bool is_buffer(const clang::ParmVarDecl& parameter) {
    const QualType type = parameter.getType();
    return type->isPointerType() && type->getPointeeType().getAddressSpace() != LangAS::opencl_local;
}

std::vector<KernelSummary> summarize_kernels(clang::ASTContext& context,
                                             const UnreadableFunctions& unreadable) {
    std::vector<KernelSummary> kernels;
    for (const clang::Decl* declaration : context.getTranslationUnitDecl()->decls()) {
        const auto* const function = dyn_cast<clang::FunctionDecl>(declaration);
        if (function == nullptr || !is_kernel(*function) || !function->doesThisDeclarationHaveABody())
            continue;

        KernelSummary& summary = kernels.emplace_back();
        summary.name = function->getNameAsString();
        summary.observes_groups = summary.shares_in_groups = summary.may_rely_on_warps = false;
        summary.alignment = 1;
        for (const clang::ParmVarDecl* parameter : function->parameters()) {
            summary.parameters.push_back(describe_parameter(context, *parameter));
        }
        if (const auto* required = function->getAttr<clang::ReqdWorkGroupSizeAttr>()) {
            summary.required_local = {value_of(required->getXDim(), context),
                                      value_of(required->getYDim(), context),
                                      value_of(required->getZDim(), context)};
        }
        FactFinder(context, unreadable, summary).visit(*function);
    }
    return kernels;
}

}  // namespace chorus::analyzer
